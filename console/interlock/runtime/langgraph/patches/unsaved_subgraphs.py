"""Lets a subgraph with `checkpointer=False` run under `durability="sync"`.

LangGraph has such a subgraph wait for a save that it never started, and fails on the missing name.
"""

from collections.abc import Iterator
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel._loop import PregelLoop

from interlock.runtime.langgraph.patches.probe import Probe, one_node


class _AlreadySaved:
    def result(self) -> None:
        return None

    def __await__(self) -> Iterator[None]:
        return iter(())


def install() -> None:
    PregelLoop._put_checkpoint_fut = _AlreadySaved()  # type: ignore[assignment]


async def problem() -> str:
    ran: list[Any] = []
    graph = one_node(one_node(ran.append).compile(checkpointer=False)).compile(InMemorySaver())
    await Probe().run(graph, {"messages": []}, durability="sync")
    return "" if ran else "a subgraph without checkpoints did not run"
