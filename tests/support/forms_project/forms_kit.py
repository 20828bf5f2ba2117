"""What the graphs of this project share."""

import asyncio
import functools
import inspect
import operator
import os
from typing import Annotated, Any, TypedDict

from kit_tools import mark
from langgraph.graph import START, StateGraph


def latest(_, value):
    return value


class Work(TypedDict):
    bench: Annotated[str, latest]
    given: Annotated[Any, latest]
    answers: Annotated[list, operator.add]


def die_once(bench, name="deaths"):
    if mark(bench, "reached", name) == 1:
        os._exit(9)


def awaited(node):
    """The same node, run on the event loop."""

    @functools.wraps(node)
    async def body(state):
        await asyncio.sleep(0)
        return node(state)

    return body if inspect.isfunction(node) else node


def in_a_row(nodes, state=Work, **options):
    graph = StateGraph(state).add_sequence(list(nodes.items()))
    return graph.add_edge(START, next(iter(nodes))).compile(**options)


def side_by_side(nodes, state=Work, **options):
    graph = StateGraph(state)
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge(START, name)
    return graph.compile(**options)


def doing(word):
    def node(state):
        mark(state["bench"], word)

    return node
