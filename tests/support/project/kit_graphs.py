"""Graphs that are put together by hand."""

import operator
import os
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, TypedDict

from kit_model import Planned
from kit_tools import ALL, mark, stumble, until_released
from langchain_core.messages import convert_to_messages
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt


def loop(state_type):
    def model(state):
        return {"messages": [Planned().invoke(convert_to_messages(state["messages"]))]}

    graph = StateGraph(state_type).add_node(model).add_node("tools", ToolNode(ALL))
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition)


class Appended(TypedDict):
    messages: Annotated[list, operator.add]


class Work(TypedDict):
    bench: str
    result: Any


def chain(*nodes, state=Work, **options):
    graph = StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__)
    return graph.compile(**options)


hand_built = loop(MessagesState)
appending = loop(Appended).compile()
_memory = loop(MessagesState).compile(checkpointer=True)
_no_memory = loop(MessagesState).compile(checkpointer=False)


def remember(state):
    return {"result": _memory.invoke(state["result"])}


def forget(state):
    return {"result": _no_memory.invoke(state["result"])}


def ask_twice(state):
    return {"result": [interrupt("Name?"), interrupt("Age?", response_schema=int | None)]}


def prepare(state):
    mark(state["bench"], "prepared")


def act(state):
    mark(state["bench"], "acted")


def oddities(state):
    odd = {"day": date(2030, 1, 2), "sum": Decimal("1.10"), "nul": "a\0b", "nan": float("nan")}
    interrupt(odd)
    return {"result": odd | {"set": {2, 1}, "raw": b"\xff", "big": 9007199254740993}}


def call_directly(state):
    first, second = (stumble.invoke({"bench": state["bench"], "times": 0}) for _ in range(2))
    return {"result": [first, second, interrupt("Go on?")]}


def dawdle(state):
    if os.path.exists(f"{state['bench']}/abort"):
        mark(state["bench"], "aborted")
        os._exit(9)
    until_released(state["bench"])


remembering = chain(remember)
forgetful = chain(forget)
interview = chain(ask_twice)
stepping = chain(prepare, act, interrupt_before=["act"])
odd_values = chain(oddities)
direct = chain(call_directly)
slow_node = chain(prepare, dawdle, act)
