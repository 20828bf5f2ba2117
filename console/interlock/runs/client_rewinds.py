"""A client that names an earlier checkpoint, as Edit and Regenerate do, asks for a rewind."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import F, Q

from interlock.accounts import access
from interlock.governance.calls import fates
from interlock.models import Message, Person, Proposal, Review, Run, Step, Thread
from interlock.protocol import values
from interlock.protocol.errors import Conflict
from interlock.protocol.states import ReviewKind
from interlock.protocol.wire import Recall
from interlock.runs import thread_states, undo_previews, undoing

_TICK = timedelta(microseconds=1)


@dataclass(frozen=True)
class Earlier:
    """A checkpoint that is not the thread's latest."""

    step: Step
    # The reviews for which the thread's latest run waited there.
    decided: list[Review]


def earlier(thread_id: UUID, checkpoint_id: str) -> Earlier | None:
    """None for the latest checkpoint."""
    head = thread_states.steps_of(thread_id).first()
    if head and head.checkpoint_id == checkpoint_id:
        return None
    steps = thread_states.kept_steps(thread_id).order_by("seq")
    step = steps.filter(checkpoint_id=values.storable(checkpoint_id)).first()
    if head is None or step is None:
        raise Conflict(
            f"This thread has no checkpoint {checkpoint_id[:100]!r}. It may have been rewound. "
            "Read the thread's state again."
        )
    left_at = steps.filter(checkpoint_id__gt=checkpoint_id).values("created_at")[:1]
    asked = Review.objects.filter(
        run=head.run_id, created_at__gte=step.created_at, created_at__lt=left_at
    )
    return Earlier(step, list(asked.order_by("created_at", "position")))


def is_a_place_for_input(earlier: Earlier) -> bool:
    """Whether an input with this checkpoint asks for a rewind, as an edited message does.

    A client that names the middle of the latest run has only fallen behind: somebody has decided
    the card that it shows, or its page was reloaded while the agent worked. It means to go on.
    """
    step = earlier.step
    later = thread_states.kept_steps(step.thread_id).filter(checkpoint_id__gt=step.checkpoint_id)
    if earlier.decided:
        return False
    if step.source == "input" or not later.filter(run=step.run_id).exists():
        return True
    if later.exclude(run=step.run_id).exists():
        raise Conflict(
            "This checkpoint is in the middle of an earlier run, so no message can go there. "
            "Read the thread's state again."
        )
    return False


def rewind(person: Person, thread: Thread, step: Step, *, goes_on: bool) -> None:
    """Forgets all that came after the step. The caller holds the thread's lock.

    With `goes_on`, the next run has no input, and takes the graph on from there.
    """
    undo_previews.require_idle(thread.pk)
    if not thread_states.kept_steps(thread.pk).filter(pk=step.pk).exists():
        raise Conflict("This thread has just been rewound. Read its state again.")
    run, since = _first_forgotten(step)
    plan = undo_previews.forgotten(run, since)
    if tools := [effect.tool for effect in plan.effects] or unguarded_calls(thread.pk, since):
        access.require(
            access.may_operate(person),
            f"going back would make the agent forget its call of {tools[0]}, which is not undone, "
            "so it needs the operator role",
        )
    if goes_on:
        _check_can_go_on(person, step)
    Thread.objects.filter(pk=thread.pk).update(rewind_to=None, rewind_checkpoint=step.checkpoint_id)
    undoing.forget(
        person,
        run,
        plan,
        message_id=plan.messages.order_by("created_at").values_list("pk", flat=True).first(),
        checkpoint_id=step.checkpoint_id,
        reason="To regenerate a reply." if goes_on else "To send another input.",
    )


def unguarded_calls(thread_id: UUID, since: datetime) -> list[str]:
    """The tools of the calls that the graph's own code may have carried out, with no effect row."""
    handed_over = Proposal.objects.filter(
        thread=thread_id, created_at__gte=since, was_handed_over=True, call_key=""
    )
    return [
        each.tool
        for each in handed_over
        if fates.answer(thread_id, Recall(call_key="", proposal_id=each.identity)) == fates.UNSEEN
    ]


def _first_forgotten(step: Step) -> tuple[Run, datetime]:
    """After a run's last step, the rewind starts with the next run."""
    if step.tasks:
        return step.run, step.created_at + _TICK
    later = Run.objects.filter(thread=step.thread_id, created_at__gt=step.run.created_at)
    run = later.filter(compensates=None, rewound_from=None).order_by("created_at").first()
    return (run, run.created_at) if run else (step.run, step.created_at + _TICK)


def _check_can_go_on(person: Person, step: Step) -> None:
    """The graph must not go on from a place that it reached only through somebody's decision."""
    advice = "Edit the message before it, or send a new one."
    if not step.tasks:
        raise Conflict("The graph had finished at this checkpoint. Send an input with it.")
    said = Message.objects.filter(
        thread=step.thread_id, active=True, namespace="", created_at__lte=step.created_at
    ).order_by("created_at")
    results = said.filter(role="tool")
    inputs = thread_states.kept_steps(step.thread_id).filter(source="input", seq__lte=step.seq)
    began = (inputs.order_by("seq").last() or step).created_at
    reply = said.filter(role="ai", created_at__gt=began).last()
    if reply and results.filter(created_at__gt=reply.created_at).count() < len(reply.tool_calls):
        raise Conflict(f"A run cannot start between a tool call and its result. {advice}")
    # A decision is used up once a tool has answered.
    last_result = results.filter(created_at__gt=began).last()
    decided = Review.objects.filter(
        Q(run__rewound_from=None) | Q(created_at__lt=F("run__rewound_from")),
        run__thread=step.thread_id,
        created_at__range=(last_result.created_at if last_result else began, step.created_at),
    )
    for review in decided:
        if review.kind != ReviewKind.QUESTION or not access.may_decide(person, review):
            raise Conflict(f"Going on from here would use a person's decision twice. {advice}")
