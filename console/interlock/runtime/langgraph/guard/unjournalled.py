"""Which of the models' calls a hand-written task may carry out, and so could repeat."""

from interlock.protocol import facts, values
from interlock.protocol.decisions import could_repeat
from interlock.protocol.wire import Halt
from interlock.runtime.langgraph import histories
from interlock.runtime.langgraph.guard import binding
from interlock.runtime.langgraph.guard.proposals import Proposal
from interlock.runtime.langgraph.guard.state import Guard
from interlock.runtime.langgraph.guard.tasks import Task

_REMEDY = (
    "Put @interlock.effect on its function, or declare it as read_only or idempotent in "
    "interlock.toml."
)


def calls_of(guard: Guard, task: Task) -> list[Proposal]:
    """Those that it was given, and those that a model has proposed inside it."""
    namespace = binding.task_namespace(task.running.config)
    inside = [each for each in guard.proposals.all() if _is_in(each, namespace)]
    outside = [
        each
        for each in guard.proposals.of_graph("|".join(task.loop.checkpoint_ns))
        if each not in inside
    ]
    return [*_given(task, outside), *inside]


def stop_before_repeating(guard: Guard, proposed: list[Proposal]) -> None:
    if risky := [each for each in proposed if each.could_be_repeated]:
        guard.meter.halt(Halt(f"{could_repeat(risky[0].name)} {_REMEDY}"))


def _is_in(proposal: Proposal, task_namespace: str) -> bool:
    return proposal.asked_in == task_namespace or proposal.namespace.startswith(task_namespace)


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
