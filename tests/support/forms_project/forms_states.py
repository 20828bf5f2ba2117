"""Graphs with unusual states, and graphs that go wrong between their nodes."""

import operator
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, TypedDict

from forms_kit import Work, doing, in_a_row
from kit_graphs import loop
from kit_tools import mark
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.types import interrupt
from pydantic import BaseModel


class Price(BaseModel):
    amount: Decimal


@dataclass
class Line:
    price: Price
    at: datetime


class ModelOrder(BaseModel):
    count: int = 0
    line: Line | None = None
    notes: Annotated[list[str], operator.add] = []


@dataclass
class DataOrder:
    count: int = 0
    line: Line | None = None
    notes: Annotated[list[str], operator.add] = field(default_factory=list)


def quote(state):
    price = Price(amount=Decimal("1.10") * state.count)
    return {"line": Line(price, datetime(2030, 1, 2, tzinfo=UTC))}


def confirm(state):
    return {"notes": [f"{interrupt(state.line)} {state.line.price.amount!r}"]}


model_state = in_a_row({"quote": quote, "confirm": confirm}, ModelOrder)
data_state = in_a_row({"quote": quote, "confirm": confirm}, DataOrder)


class ModelChat(BaseModel):
    messages: Annotated[list, add_messages] = []

    def __getitem__(self, name):
        return getattr(self, name)


model_chat = loop(ModelChat)
text_state = in_a_row({"ask": lambda text: text + interrupt(text)}, str)


class Unwritten(TypedDict):
    never: int


no_state = in_a_row({"ask": lambda state: interrupt("Go on?") and None}, Unwritten)


def route(state):
    if state["given"] == "raise":
        raise LookupError("no way on")
    return state["given"]


routing = StateGraph(Work).add_node("a", doing("a")).add_node("b", doing("b")).add_edge(START, "a")
routing.add_conditional_edges("a", route, {"on": "b", "end": END})

REFUSED = {
    "lock": threading.Lock,
    "big": lambda: 2**70,
    "nul": lambda: "a\0b",
    "nan": lambda: float("nan"),
    "surrogate": lambda: "a\ud800",
    "long surrogate": lambda: "a" * 5000 + "\ud800",
    "fine": lambda: "fine",
}


def make(state):
    return {"given": REFUSED[state["given"]]()}


def ask_with(state):
    return {"answers": [interrupt(REFUSED[state["given"]]())]}


writing = in_a_row({"make": make, "after": doing("after")})
showing = in_a_row({"ask": ask_with})


@tool(response_format="content_and_artifact")
def fetch(bench: str, what: str):
    """Have an effect, and return something that may not be storable."""
    mark(bench, "fetched")
    return "fetched", REFUSED[what]()


fetching = loop(ModelChat, [fetch])
