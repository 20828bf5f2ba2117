"""Gives an older LangGraph or LangChain the behaviour of the newest that the guard relies on.

It is installed before the other patches, which can then be the same for every version.
"""

import functools
import inspect
from contextlib import suppress
from typing import Any, cast

from langchain.agents import factory
from langchain.agents.middleware import HumanInTheLoopMiddleware, human_in_the_loop
from langgraph import types
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.graph import START
from langgraph.pregel import _loop, main
from langgraph.pregel._loop import PregelLoop

from interlock.runtime.langgraph import versions
from interlock.runtime.langgraph.guard import current
from interlock.runtime.langgraph.patches.probe import Probe, one_node

_Loop: Any = PregelLoop
_main: Any = main


def install() -> None:
    if "channels_to_snapshot" in inspect.signature(_main.create_checkpoint).parameters:
        _save_repairs_whole()
    if not hasattr(PregelLoop, "_prepare_tasks_and_emit_checkpoint"):
        _look_ahead_at_a_breakpoint()
    if "_addressed_checkpoint_superseded" not in inspect.getsource(PregelLoop):
        _keep_the_finished_tasks_of_subgraphs()
    if "_initial_checkpoint_config" not in PregelLoop.__annotations__:
        _remember_the_first_checkpoint()
    if not hasattr(types, "_interrupt_id"):
        _number_interrupts()
    if not versions.CAN_DRAIN:
        _drain_between_steps()
    if not hasattr(human_in_the_loop, "_answer_message"):
        _word_rejections_in_one_function()
    if hasattr(factory, "ToolCallWithContext"):
        _keep_live_objects_out_of_tool_calls()


def _save_repairs_whole() -> None:
    """A `DeltaChannel`, as in deepagents, stores only changes. Early in LangGraph 1.2, the next run
    did not see those that `update_state` had made, and so healing was lost."""
    create = _main.create_checkpoint

    def with_snapshots(checkpoint: Any, channels: Any, step: int, **options: Any) -> Any:
        # A repair is made before the graph starts, and so outside the guard.
        if channels and "channels_to_snapshot" not in options and not current.guard_if_any():
            known = checkpoint["channel_versions"]
            deltas = {name for name in known if type(channels.get(name)).__name__ == "DeltaChannel"}
            for name in deltas:
                known[name] = PostgresSaver.get_next_version(cast(Any, None), known[name], None)
            options["channels_to_snapshot"] = deltas
        return create(checkpoint, channels, step, **options)

    _main.create_checkpoint = with_snapshots


def _look_ahead_at_a_breakpoint() -> None:
    """After `interrupt_after`, the loop held the tasks that had run and not those that are next."""
    tick, after_tick = _Loop.tick, _Loop.after_tick

    def with_next_tasks(loop: Any) -> None:
        try:
            after_tick(loop)
        except GraphInterrupt:
            with suppress(GraphInterrupt):
                tick(loop)
            loop.status = "interrupt_after"
            raise

    _Loop.after_tick = with_next_tasks


def _keep_the_finished_tasks_of_subgraphs() -> None:
    """A subgraph took each resume for a replay, and ran again the nodes beside one that asked."""
    first = _Loop._first

    def not_replaying(loop: Any, **options: Any) -> Any:
        if loop.config["configurable"].get("checkpoint_id") is None:
            # The first is its name in LangGraph 1.0.
            loop.skip_done_tasks, loop.is_replaying = True, False
        return first(loop, **options)

    _Loop._first = not_replaying


def _remember_the_first_checkpoint() -> None:
    first = _Loop._first

    def noted_first(loop: Any, **options: Any) -> Any:
        loop._initial_checkpoint_config = loop.checkpoint_config
        return first(loop, **options)

    _Loop._first = noted_first


def _number_interrupts() -> None:
    """All questions of one task had the same id, so the first answer would go to the second too."""
    tick, push = _Loop.tick, _Loop.accept_push

    def numbered(kind: Any, value: Any, ns: str) -> Any:
        answered = len(get_config()["configurable"]["__pregel_scratchpad"].resume)
        return kind(value=value, id=versions.interrupt_id(ns, answered))

    def answer(task: Any) -> None:
        """LangGraph itself still hands out the answer to a task's first question."""
        options = task.config["configurable"]
        answers, given = options.get("__pregel_resume_map") or {}, options["__pregel_scratchpad"]
        next_id = versions.interrupt_id(options["checkpoint_ns"], len(given.resume))
        if given.resume and next_id in answers:
            given.resume.append(answers[next_id])

    def answered_tick(loop: Any) -> Any:
        goes_on = tick(loop)
        for task in loop.tasks.values() if goes_on else ():
            answer(task)
        return goes_on

    def answered_push(loop: Any, *args: Any) -> Any:
        if pushed := push(loop, *args):
            answer(pushed)
        return pushed

    types.Interrupt.from_ns = classmethod(numbered)  # type: ignore[assignment, method-assign]
    _Loop.tick, _Loop.accept_push = answered_tick, answered_push


def _drain_between_steps() -> None:
    """Only the root graph stops, so a subgraph runs to its end as any other step does."""
    tick = _Loop.tick

    def drained_tick(loop: Any) -> Any:
        goes_on = tick(loop)
        if goes_on and not loop.is_nested and versions.current.control.drain_requested:
            raise versions.GraphDrained
        return goes_on

    _Loop.tick = drained_tick


def _word_rejections_in_one_function() -> None:
    """The gate passed a reviewer's reason on as if the tool had said it."""
    gate: Any = HumanInTheLoopMiddleware
    process = inspect.getattr_static(gate, "_process_decision")

    def answer_message(call: Any, decision: Any) -> Any:
        config = {"allowed_decisions": [decision["type"]]}
        _, message = process.__get__(gate({}))(decision, call, config)
        if decision["type"] == "reject" and message.content == decision.get("message"):
            message.content = (
                f"User rejected the tool call for `{call['name']}` with reason: {message.content}"
            )
        return message

    @functools.wraps(process)
    def worded(middleware: Any, decision: Any, call: Any, config: Any) -> Any:
        revised, message = process.__get__(middleware)(decision, call, config)
        return revised, message and human_in_the_loop._answer_message(call, decision)

    human_in_the_loop._answer_message = answer_message  # type: ignore[assignment]
    gate._process_decision = worded


def _keep_live_objects_out_of_tool_calls() -> None:
    """Each call was sent with the whole state. With a shell in that, it could not be saved."""
    loop: Any = _loop
    clean = loop.sanitize_untracked_values_in_send

    def with_clean_state(send: types.Send, channels: Any) -> Any:
        if isinstance(send.arg, dict) and send.arg.get("__type") == "tool_call_with_context":
            state = clean(types.Send(send.node, send.arg["state"]), channels).arg
            return types.Send(send.node, send.arg | {"state": state})
        return clean(send, channels)

    loop.sanitize_untracked_values_in_send = with_clean_state


async def problem() -> str:
    heard: list[str] = []
    beside: list[Any] = []

    def ask_twice(_: Any) -> None:
        heard[:] = [types.interrupt("first"), types.interrupt("second")]

    subgraph: Any = one_node(ask_twice)
    subgraph.add_node("beside", beside.append).add_edge(START, "beside")
    graph = one_node(subgraph.compile()).compile(InMemorySaver())
    state, ids = await Probe().run(graph, {"messages": []}), set()
    for answer in ("one", "two"):
        [raised] = state["__interrupt__"]
        ids.add(raised.id)
        state = await Probe().run(graph, types.Command(resume={raised.id: answer}))
    if len(ids) < 2 or heard != ["one", "two"]:
        return "two questions of one node could not be told apart"
    return "" if len(beside) == 1 else "a node that had finished was run again"
