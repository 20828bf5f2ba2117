"""Graphs that are put together by hand."""

import operator
import os
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, TypedDict

from kit_model import Planned
from kit_tools import ALL, book, mark, stumble, until_released
from langchain_core.messages import RemoveMessage, convert_to_messages
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt
from pydantic import AfterValidator


def loop(state_type, tools=ALL):
    def model(state):
        return {"messages": [Planned().invoke(convert_to_messages(state["messages"]))]}

    graph = StateGraph(state_type).add_node(model).add_node("tools", ToolNode(tools))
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


def answer_from_memory(state):
    remembered = _memory.invoke({"messages": state["messages"][-1:]})["messages"]
    return {"messages": [("ai", ", ".join(m.text for m in remembered if m.type == "tool"))]}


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
    mark(state["bench"], "released", "passed")


async def greet(state):
    return {"messages": [("ai", "Hello")]}


async def block_the_loop(state):
    until_released(state["messages"][0].content)
    mark(state["messages"][0].content, "released", "passed")


async def summarise(state):
    mark(state["messages"][0].content, "summarised")
    return {"messages": [RemoveMessage(state["messages"][-1].id), ("ai", "In short")]}


def book_then_ask(state):
    book.invoke({"bench": state["bench"]})
    return {"result": [interrupt("Second?"), interrupt("Third?")]}


_stepping = chain(prepare, act, interrupt_before=["act"])


def step_inside(state):
    try:
        return _stepping.invoke(state)
    finally:
        if mark(state["bench"], "left", "exits") == 1:
            os._exit(9)


def even(number):
    if number % 2:
        raise ValueError("it must be even")
    return number


def ask_for_even(state):
    return {"result": interrupt("How many?", response_schema=Annotated[int, AfterValidator(even)])}


def write_unless_told(state):
    return {} if state["bench"] == "calm" else {"result": 1}


clashing = StateGraph(Work)
for _name in ("left", "right"):
    clashing.add_node(_name, write_unless_told).add_edge(START, _name)
tool_then_node = chain(book_then_ask)
nested_breakpoint = chain(step_inside)
picky = chain(ask_for_even)
remembering = chain(remember)
forgetful = chain(forget)
interview = chain(ask_twice)
stepping = chain(prepare, act, interrupt_before=["act"])
odd_values = chain(oddities)
direct = chain(call_directly)
blocking = chain(greet, block_the_loop, state=MessagesState)
summarising = chain(block_the_loop, greet, summarise, state=MessagesState)
slow_node = chain(prepare, dawdle, act)
chat_with_memory = chain(answer_from_memory, state=MessagesState)
