"""Rewind forgets transcript, and compensate undoes an effect. Neither does the other's job."""

from uuid import UUID

from django.db import transaction

from interlock import live
from interlock.audit import trail
from interlock.governance.calls import journal
from interlock.models import Attempt, Effect, Person, Run, Thread
from interlock.protocol.errors import Conflict, Outdated
from interlock.protocol.states import Owner
from interlock.runs import agents, lifecycle, undo_previews
from interlock.runs.transitions import lock_run, lock_run_for


@transaction.atomic
def rewind(
    *, person: Person, message_id: UUID, reason: str = "", shown: str | None = None
) -> undo_previews.RewindPlan:
    """`shown` is the digest of the plan that the person confirmed.

    The checkpoints follow when the thread's next run starts: only a worker has the graph.
    """
    lock_run(undo_previews.get_message(person, message_id).run_id)
    plan = undo_previews.plan_rewind(person, message_id)
    if shown not in (None, plan.digest):
        raise Outdated(
            "This thread has changed since you opened the page, so nothing was rewound. "
            "Read what a rewind does now."
        )
    message = plan.message
    Thread.objects.filter(pk=message.thread_id).update(rewind_to=message, rewind_checkpoint="")
    forget(person, message.run, plan, message_id=message.pk, reason=reason)
    return plan


def forget(person: Person, run: Run, plan: undo_previews.Forgotten, **detail: object) -> None:
    """Carries out a rewind that starts in this run, and puts it on record."""
    plan.messages.update(active=False)
    Effect.objects.filter(pk__in=[effect.pk for effect in plan.effects]).update(unseen=True)
    for run_id, moment in plan.runs.items():
        Run.objects.filter(pk=run_id).update(rewound_from=moment)
        live.run_changed(run_id)
    trail.record(
        "thread.rewound",
        owner=Owner.HUMAN,
        actor=person.username,
        run=run,
        detail={
            "thread_id": run.thread_id,
            **detail,
            "run_ids": list(plan.runs),
            "effects_not_undone": [effect.pk for effect in plan.effects],
        },
    )


@transaction.atomic
def rewound(attempt: Attempt) -> None:
    thread = Thread.objects.filter(pk=lock_run_for(attempt).thread_id)
    thread.update(rewind_to=None, rewind_checkpoint="")


@transaction.atomic
def compensate(
    *, person: Person, effect_id: UUID, reason: str = "", shown: str | None = None
) -> Run:
    """As a run of its own, so that it has a lease, a journal row and a cancel like any other.

    `shown` is the digest of the earlier tries that the person saw.
    """
    effect = undo_previews.get_effect(person, effect_id)
    if effect.run.is_outside:
        raise Conflict(undo_previews.why_not_compensable(effect))
    thread = lifecycle.lock_open_thread(person, effect.run.agent, effect.thread_id)
    effect.refresh_from_db()
    agents.require_runnable(thread.agent)
    if obstacle := undo_previews.why_not_compensable(effect):
        raise Conflict(obstacle)
    if shown not in (
        None,
        undo_previews.digest_of_compensations(undo_previews.compensations(effect)),
    ):
        raise Outdated(
            "Somebody has tried to undo this call since you opened the page, so nothing was "
            "started. Look at their try before you make another."
        )
    run = lifecycle.create(
        person,
        thread,
        title=f"Compensate {effect.tool}",
        input={"compensate": str(effect.pk)},
        compensates=effect,
        options=effect.run.options,
    )
    journal.record(
        effect,
        "effect.compensation_requested",
        owner=Owner.HUMAN,
        actor=person.username,
        reason=reason,
        by_run_id=run.pk,
    )
    return run
