"""Static breakpoints, in any graph or subgraph.

They raise no `Interrupt`, and any resume passes one, whether or not a person saw it. So each is
keyed on its checkpoint, and a graph that resumes at one which nobody approved stops there again.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.pregel._loop import PregelLoop

from interlock.protocol import interrupts
from interlock.protocol.interrupts import Question


@dataclass
class _Watch:
    passed: frozenset[str] = frozenset()
    reached: list[Question] = field(default_factory=list)


_watch = _Watch()


@contextmanager
def watching(passed: frozenset[str]) -> Iterator[list[Question]]:
    """Yields the list that the breakpoints are added to, as they are reached."""
    _install()
    _watch.passed, _watch.reached = passed, []
    yield _watch.reached


def _due(loop: Any) -> str:
    """The kind of breakpoint, if the loop has resumed where it may have stopped unseen."""
    loaded_id = loop._initial_checkpoint_config["configurable"].get("checkpoint_id")
    if loaded_id != loop.checkpoint["id"] or loaded_id in _watch.passed:
        return ""
    if loop.checkpoint_pending_writes or loop.checkpoint_metadata.get("source") != "loop":
        return ""
    before = loop.interrupt_before
    if before == "*" or any(task.name in before for task in loop.tasks.values()):
        return "interrupt_before"
    # A checkpoint does not say which nodes have just run, so this may ask once too often.
    return "interrupt_after" if loop.interrupt_after and loop.step > 1 else ""


@functools.cache
def _install() -> None:
    tick, leave = PregelLoop.tick, PregelLoop._suppress_interrupt

    def checked_tick(loop: Any) -> bool:
        goes_on = tick(loop)
        if goes_on and (status := _due(loop)):
            loop.status = status
            raise GraphInterrupt()
        return goes_on

    def noted_leave(loop: Any, *exception: Any) -> bool | None:
        if loop.status in ("interrupt_before", "interrupt_after"):
            nodes = [task.name for task in loop.tasks.values()]
            namespace = "|".join(loop.checkpoint_ns)
            _watch.reached.append(interrupts.at_breakpoint(loop.checkpoint["id"], namespace, nodes))
        return leave(loop, *exception)

    PregelLoop.tick = checked_tick  # type: ignore[method-assign, assignment]
    PregelLoop._suppress_interrupt = noted_leave  # type: ignore[method-assign, assignment]
