"""Runs a task again without repeating its effects: for its `RetryPolicy`, or after a refusal."""

import itertools
import sys
from typing import Any

from langchain_core.runnables import RunnableLambda
from langgraph._internal._runnable import RunnableSeq
from langgraph.channels import LastValue
from langgraph.types import RetryPolicy

from interlock.protocol.decisions import could_repeat
from interlock.runtime.langgraph import histories
from interlock.runtime.langgraph.guard import handover, outcomes, unjournalled
from interlock.runtime.langgraph.guard.proposals import Proposal
from interlock.runtime.langgraph.guard.state import Guard
from interlock.runtime.langgraph.guard.tasks import Task
from interlock.runtime.langgraph.loading.declared import NOTHING
from interlock.runtime.langgraph.persistence import mending


def before_next_try(guard: Guard, namespace: str, error: BaseException | None) -> None:
    if task := guard.tasks.get(namespace):
        _stop_if_it_could_repeat(guard, task, error)
        for each in guard.proposals.all():
            # The task will ask its model again, and the new call must get this one's place.
            if each.asked_in == namespace and each.taken_by and not each.channel:
                guard.proposals.close(each)
        go_on = guard.tasks.must_go_on(namespace)
        task.restarts += 1
        task.has_failed_model_call = False
        task.subgraphs.try_again(go_on=go_on)
        task.subtasks.try_again(go_on=go_on)
        # Its questions count from the first again, and get the answers that it already has.
        scratchpad = task.running.config["configurable"]["__pregel_scratchpad"]
        object.__setattr__(scratchpad, "interrupt_counter", itertools.count().__next__)


def _stop_if_it_could_repeat(guard: Guard, task: Task, error: BaseException | None) -> None:
    """Of several calls, any may have succeeded."""
    if not task.is_own_code or task.is_answered_for:
        return
    if task.would_repeat:
        unjournalled.stop_before(guard, task.would_repeat)
    proposed = unjournalled.calls_of(guard, task)
    if len(proposed) > 1 or any(_may_have_run(guard, task, each, error) for each in proposed):
        unjournalled.stop_before_repeating(guard, proposed)
        for each in proposed:
            if each.is_handed_over and not (each.taken_by or each.is_safe_to_repeat):
                handover.bar(guard, each, could_repeat(each.name))


def _may_have_run(guard: Guard, task: Task, only: Proposal, error: BaseException | None) -> bool:
    """The error is taken to be that of the task's only call, and is judged as a tool's would be."""
    if only.taken_by:
        return False
    if error is None or task.has_failed_model_call:
        return True
    return outcomes.is_unknown(error, guard.declarations.of(only.name, NOTHING))


def prepare(guard: Guard, task: Task) -> None:
    scratchpad = task.running.config["configurable"]["__pregel_scratchpad"]
    object.__setattr__(scratchpad, "subgraph_counter", task.subgraphs)
    object.__setattr__(scratchpad, "call_counter", task.subtasks)
    if task.is_own_code:
        after_refusal = RetryPolicy(
            initial_interval=0,
            jitter=False,
            max_attempts=sys.maxsize,
            retry_on=lambda error: _passes_refusal_on(guard, task, error),
        )
        policies = task.running.retry_policy or task.loop.retry_policy or ()
        object.__setattr__(task.running, "retry_policy", (after_refusal, *policies))


def _passes_refusal_on(guard: Guard, task: Task, error: Exception) -> bool:
    """The task has not caught the error that told it of a refused call, so the model would never
    hear of it. Arranges a second try in which it does, and says whether there is one."""
    if not _is_among(error, task.refusals):
        return False
    task.refusals.clear()
    namespace = "|".join(task.loop.checkpoint_ns)
    proposed = [each for each in unjournalled.calls_of(guard, task) if each.namespace == namespace]
    could_repeat_one = any(each.could_be_repeated for each in proposed)
    # Asked again, a model could put a payment that is already made into other words.
    asks_again = task.has_effects and any(not each.channel for each in proposed)
    if not (could_repeat_one or asks_again):
        task.takes_refusals_as_results = True
        return True
    in_state = [each for each in proposed if each.channel]
    if not in_state or task.running.name not in task.loop.nodes:
        return False
    task.is_answered_for = True
    answer = RunnableLambda(lambda _: _results(guard, task, in_state))
    object.__setattr__(task.running, "proc", RunnableSeq(answer, *task.running.writers))
    return True


def _is_among(error: BaseException, refusals: list[Exception]) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(_is_among(inner, refusals) for inner in error.exceptions)
    return error in refusals


def _results(guard: Guard, task: Task, proposed: list[Proposal]) -> Any:
    """What the node would have written, from what is known about each of its calls."""
    writes: dict[str, list[Any]] = {}
    for each in proposed:
        channel = task.loop.channels[each.channel]
        before = list(channel.get()) if isinstance(channel, LastValue) else []
        result = mending.recalled(guard.host, each.id, each.key, each.name, each.call_id)
        writes.setdefault(each.channel, before).append(result)
    return writes.get(histories.ROOT, writes)
