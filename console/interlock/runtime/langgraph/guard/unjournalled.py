"""Which of the models' calls a hand-written task may carry out, and so could repeat."""

from typing import NoReturn

from interlock.protocol import facts, values
from interlock.protocol.decisions import could_repeat
from interlock.protocol.verdicts import Halt
from interlock.runtime.langgraph import histories
from interlock.runtime.langgraph.guard import binding
from interlock.runtime.langgraph.guard.proposals import Proposal
from interlock.runtime.langgraph.guard.state import Guard
from interlock.runtime.langgraph.guard.tasks import Task
from interlock.runtime.langgraph.loading.declared import NOTHING

_REMEDY = (
    "Put @interlock.effect on its function, or declare it as read_only or idempotent in "
    "interlock.toml."
)


def calls_of(guard: Guard, task: Task) -> list[Proposal]:
    """Those that it was given, and those that a model has proposed inside it."""
    namespace = binding.task_namespace(task.running.config)
    inside = [each for each in guard.proposals.all() if _is_in(guard, each, namespace)]
    outside = [
        each
        for each in guard.proposals.of_graph("|".join(task.loop.checkpoint_ns))
        if each not in inside
    ]
    return [*_given(task, outside), *inside]


def stop_before_repeating(guard: Guard, proposed: list[Proposal]) -> None:
    if risky := [each for each in proposed if each.could_be_repeated]:
        stop_before(guard, risky[0].name)


def stop_before(guard: Guard, tool: str) -> NoReturn:
    guard.meter.halt(Halt(f"{could_repeat(tool)} {_REMEDY}"))


def note_carried_out(guard: Guard, proposal: Proposal) -> None:
    """The tasks around its graph must not start that graph afresh."""
    if guard.declarations.of(proposal.name, NOTHING).kind.is_safe_to_repeat:
        return
    guard.tasks.note_effect(proposal.namespace)
    if guard.is_unresumable(f"{proposal.namespace}|"):
        for task in guard.tasks.with_those_around(proposal.namespace):
            task.would_repeat = proposal.name


def _is_in(guard: Guard, proposal: Proposal, task_namespace: str) -> bool:
    return (
        proposal.asked_in == task_namespace
        or proposal.namespace.startswith(task_namespace)
        or task_namespace in guard.tasks.around(proposal.namespace)
    )


def _given(task: Task, proposed: list[Proposal]) -> list[Proposal]:
    if not proposed:
        return []
    texts = _texts_given(task)
    if task.is_pushed and (named := [each for each in proposed if each.call_id in texts]):
        return named
    # A reply that no history holds can come to another task only in the rest of its input.
    return [each for each in proposed if each.channel or texts & {each.call_id, each.name}]


def _texts_given(task: Task) -> set[str]:
    """In its input, apart from whole conversations, which name every call."""
    given = histories.channels_of(task.running.input)
    conversations = histories.histories_in(given)
    rest = values.plain([value for name, value in given.items() if name not in conversations])
    return {leaf for leaf in facts.leaves(rest) if leaf and isinstance(leaf, str)}
