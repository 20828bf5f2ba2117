"""Static breakpoints, in any graph or subgraph.

They raise no `Interrupt`, and any resume passes one, whether or not a person saw it. So each is
keyed on its checkpoint, and a graph that resumes at one which nobody approved stops there again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.pregel._algo import should_interrupt
from langgraph.pregel._loop import PregelLoop

from interlock.protocol import interrupts
from interlock.protocol.interrupts import Question
from interlock.runtime.langgraph.patches.probe import Probe, one_node

# In the metadata of a checkpoint, which does not otherwise say which nodes have just run.
_STOPS_AFTER = "interlock_stops_after"


@dataclass
class _Watch:
    passed: frozenset[str] = frozenset()
    reached: list[Question] = field(default_factory=list)


_watch = _Watch()


@contextmanager
def watching(passed: frozenset[str]) -> Iterator[list[Question]]:
    """Yields the list that the breakpoints are added to, as they are reached."""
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
    if any(before == "*" or task.name in before for task in loop.tasks.values()):
        return "interrupt_before"
    return "interrupt_after" if loop.checkpoint_metadata.get(_STOPS_AFTER) else ""


def install() -> None:
    tick, save, leave = PregelLoop.tick, PregelLoop._put_checkpoint, PregelLoop._suppress_interrupt

    def marked_save(loop: Any, metadata: Any) -> None:
        ends_a_step = metadata is not loop.checkpoint_metadata and metadata["source"] == "loop"
        after = loop.interrupt_after
        if ends_a_step and after and should_interrupt(loop.checkpoint, after, loop.tasks.values()):
            metadata[_STOPS_AFTER] = True
        save(loop, metadata)

    def checked_tick(loop: Any) -> bool:
        goes_on = tick(loop)
        # After a subgraph's last node, it is the graph around it that would go on.
        if (goes_on or loop.status == "done") and (status := _due(loop)):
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
    PregelLoop._put_checkpoint = marked_save  # type: ignore[method-assign, assignment]
    PregelLoop._suppress_interrupt = noted_leave  # type: ignore[method-assign, assignment]


async def problem() -> str:
    ran: list[Any] = []
    graph = one_node(ran.append).compile(InMemorySaver(), interrupt_before=["node"])
    with watching(frozenset()) as reached:
        await Probe().run(graph, {"messages": []})
        await Probe().run(graph, None)
    return "a breakpoint was passed without a decision" if ran or len(reached) != 2 else ""
