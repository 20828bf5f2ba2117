"""Gives a call the key under which the journal finds it again, in any process."""

import uuid
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from interlock.protocol import values
from interlock.protocol.states import EffectKind
from interlock.runtime.langgraph.guard import binding, tripwire
from interlock.runtime.langgraph.guard.calls import Call, current_call, setting
from interlock.runtime.langgraph.guard.proposals import Proposal
from interlock.sdk import decorator

# Room for the subagents of one call, before those of the next call begin.
_SUBGRAPHS_PER_CALL = 1000
_submitting_task: ContextVar[str] = ContextVar("interlock_submitting_task", default="")


def name(call: Call) -> Call:
    options, metadata = call.config.get("configurable") or {}, call.config.get("metadata") or {}
    _locate(call)
    # Without checkpoints, task ids and call ids come out differently on every entry.
    task = call.task.partition("|")[0] if call.unresumable else call.task
    outer = call.outer if call.outer and (call.unresumable or call.outer.task == task) else None
    proposed = None
    if call.call_id and not outer and not call.unresumable:
        proposed = binding.running_call(call.config, call.call_id)
    call.key = proposed[0] if proposed else _number(call, task, outer)
    call.proposal = call.guard.proposals.take(
        key=call.key,
        task=call.task,
        outer_key=call.outer.key if call.outer else "",
        name=call.name,
        call_id=call.call_id,
        args=call.args,
    )

    if proposed and "lc_tool_call_id" in metadata:
        has_own_task = "__pregel_push" in metadata.get("langgraph_triggers", ())
        call.first_subgraph = 0 if has_own_task else proposed[1] * _SUBGRAPHS_PER_CALL
    else:
        call.first_subgraph = (1 + int(call.key[:8], 16)) * _SUBGRAPHS_PER_CALL
    scratchpad = options.get("__pregel_scratchpad")
    if scratchpad and not isinstance(scratchpad.subgraph_counter, _ByCall):
        counter = _ByCall(call.task, scratchpad.subgraph_counter)
        object.__setattr__(scratchpad, "subgraph_counter", counter)
    return call


def name_as_proposed(call: Call) -> None:
    """For a tool node's call that has not reached the guard yet, and so takes no number."""
    _locate(call)
    open_ones = call.guard.proposals.of_graph(call.namespace)
    call.proposal = next((each for each in open_ones if each.call_id == call.call_id), None)
    if call.proposal:
        call.key, call.proposal.is_handed_over = call.proposal.key, True
        return
    # The graph keeps the model's message where it cannot be found, or has made the call up.
    call.key = values.digest([call.task, call.call_id, call.digest])[:32]
    call.proposal = Proposal(
        id=call.key,
        key=call.key,
        call_id=call.call_id or "",
        name=call.name,
        args=call.args,
        namespace=call.namespace,
        outer_key=call.outer.key if call.outer else "",
        is_handed_over=True,
    )
    call.guard.proposals.add(call.proposal)


def _locate(call: Call) -> None:
    call.outer = current_call.get()
    call.task = binding.task_namespace(call.config) or _submitting_task.get()
    call.unresumable = call.guard.is_unresumable(call.task)
    call.can_pause = not call.unresumable


def _number(call: Call, task: str, outer: Call | None) -> str:
    if not task and outer is None:
        # In a bare thread nothing says where the call is made, so it can never be replayed.
        call.can_pause = False
        return uuid.uuid4().hex
    where = values.digest([task, outer.key if outer else ""])[:32]
    if call.declaration.kind != EffectKind.READ_ONLY:
        # When a retry runs the code around it again, this is the same call again.
        call.scope = f"{outer.entry if outer else ''} {call.guard.tasks.restarts(call.task)}"
    key = call.guard.number(call.scope, where, call.name, call.args, call.identity)
    call.place = call.guard.place(call.scope, f"{where}/{values.digest(call.name)[:16]}", key)
    return key


def carried(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a thread pool, whose threads would know neither the task nor the call that they serve."""
    task = binding.task_namespace(var_child_runnable_config.get() or {}) or _submitting_task.get()
    outer, key = current_call.get(), decorator.current_key.get()

    def with_origin(*args: Any, **kwargs: Any) -> Any:
        tripwire.watch_this_thread()
        with (
            setting(_submitting_task, task),
            setting(current_call, outer),
            setting(decorator.current_key, key),
        ):
            return function(*args, **kwargs)

    return with_origin


class _ByCall:
    """A task's subagents take namespaces in the order in which they happen to start. A resume
    could swap two, and a replayed call would leave its own to the next. This goes by the call."""

    def __init__(self, task: str, in_start_order: Any) -> None:
        self.task, self.in_start_order = task, in_start_order

    def __call__(self) -> int:
        call = current_call.get()
        if call is None or call.task != self.task or not call.first_subgraph:
            return int(self.in_start_order())
        return call.first_subgraph + call.guard.subagents[call.key]()
