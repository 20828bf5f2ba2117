"""Claiming a run, holding its lease, and ending the attempt."""

import dataclasses
from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from interlock import live
from interlock.actions import cards, effects, masking, runs
from interlock.actions.transitions import lock_run, move
from interlock.models import Attempt, Run
from interlock.protocol.control import Catalogue
from interlock.protocol.states import Owner, ReviewStatus, RunStatus
from interlock.protocol.wire import Ending, Failed, Job, Lost, Paused, Rewind, Succeeded
from interlock.queries import answers, calls, secrets
from interlock.queries.queue import claimable

# A lost worker's runs go on elsewhere this long after its last heartbeat.
LEASE = timedelta(seconds=15)
# A run that takes its executor down this often would do so for ever.
MAX_CRASHES = 3


@transaction.atomic
def claim(run_id: UUID | str, *, worker: str, catalogue: Catalogue) -> tuple[Attempt, Job] | None:
    """None for a duplicate delivery, or for a run whose turn on its thread has not come."""
    run = lock_run(run_id)
    agent = next((a for a in catalogue.agents if a.name == run.agent and not a.error), None)
    if agent is None or not claimable().filter(pk=run.pk).exists():
        return None
    revision = agent.revision
    run.budgets = dataclasses.asdict(agent.budgets)
    run.masks = run.masks | agent.masks
    run.save(update_fields=["budgets", "masks"])
    last = run.attempts.order_by("number").last()
    attempt = Attempt.objects.create(
        run=run,
        number=last.number + 1 if last else 1,
        worker=worker,
        revision=revision,
        rulebook=agent.rulebook,
        versions=catalogue.versions,
        lease_expires_at=Now() + LEASE,
    )
    # After a crash or a redeploy the graph may no longer be asking what was answered. It is
    # then made to ask again, and its questions are matched to the stored decisions.
    same_pause = last is not None and last.ending == "paused" and last.revision == revision
    rewind_to = run.thread.rewind_to
    reveal = secrets.of_thread(run.thread_id).reveal
    leg = run.legs.get(ended_at=None)
    job = Job(
        run_id=str(run.pk),
        attempt_id=str(attempt.pk),
        thread_id=str(run.thread_id),
        agent=run.agent,
        requester=run.requester_name,
        input=reveal(run.input),
        options=run.options,
        stream_modes=leg.stream_modes,
        stream_subgraphs=leg.stream_subgraphs,
        answers=reveal(answers.to_pause(last)) if last and same_pause else None,
        passed_breakpoints=answers.passed_breakpoints(run) if last else frozenset(),
        noted=frozenset(run.thread.messages.filter(active=True).values_list("key", flat=True)),
        rewind=Rewind(str(rewind_to.run_id), rewind_to.key) if rewind_to else None,
        compensates=calls.past(run.compensates) if run.compensates else None,
    )
    detail = {"attempt": attempt.number, "worker": worker, "revision": revision}
    move(run, RunStatus.RUNNING, owner=Owner.EXECUTOR, actor=None, **detail)
    return attempt, job


def renew(attempt_ids: Collection[UUID]) -> dict[UUID, str]:
    """Extends the leases that still hold, and returns the status of each one's run."""
    held = Attempt.objects.filter(pk__in=attempt_ids, ended_at=None, lease_expires_at__gt=Now())
    held.update(lease_expires_at=Now() + LEASE)
    return dict(held.values_list("pk", "run__status"))


def note_terminating(attempt_id: UUID) -> None:
    _note_progress(attempt_id, "terminating_at")


def note_killing(attempt_id: UUID) -> None:
    _note_progress(attempt_id, "killing_at")


def _note_progress(attempt_id: UUID, field: str) -> None:
    attempt = Attempt.objects.filter(pk=attempt_id)
    if attempt.filter(**{field: None}).update(**{field: Now()}):
        live.run_changed(attempt.values_list("run_id", flat=True).get())


@transaction.atomic
def end(attempt: Attempt, ending: Ending, *, stop_confirmed: bool, executor_alive: bool) -> bool:
    """Returns False, having changed nothing, if a cancel needs the executor to be killed first."""
    run = lock_run(attempt.run_id)
    # FOR UPDATE waits out a checkpoint write that has passed its check of this row.
    if not Attempt.objects.select_for_update().filter(pk=attempt.pk, ended_at=None).values("pk"):
        return True
    if run.status == RunStatus.CANCELLING and executor_alive:
        return False
    _end(run, attempt, ending, stop_confirmed)
    return True


def recover_lapsed() -> None:
    """Ends the attempts whose worker no longer renews their lease."""
    lapsed = Attempt.objects.filter(ended_at=None, lease_expires_at__lte=Now())
    for attempt_id, run_id in lapsed.values_list("pk", "run_id"):
        with transaction.atomic():
            run = lock_run(run_id)
            if attempt := lapsed.select_for_update(skip_locked=True).filter(pk=attempt_id).first():
                lost = Lost(f"The worker {attempt.worker} was lost.")
                _end(run, attempt, lost, attempt.stop_confirmed)


def _end(run: Run, attempt: Attempt, ending: Ending, stop_confirmed: bool) -> None:
    cancelling = run.status == RunStatus.CANCELLING
    name = "crashed" if isinstance(ending, Lost) and ending.crash else type(ending).__name__.lower()
    Attempt.objects.filter(pk=attempt.pk).update(
        ended_at=Now(), ending="cancelled" if cancelling else name, stop_confirmed=stop_confirmed
    )
    began, ended = run.attempts.values_list("created_at", "ended_at").get(pk=attempt.pk)
    run.active_time += ((ended or began) - began).total_seconds()
    run.save(update_fields=["active_time"])
    if cancelling:
        effects.lose_started(run, "The run was cancelled while the tool was running.")
        runs.finish_cancel(run, owner=Owner.EXECUTOR)
        return
    match ending:
        case Succeeded(output):
            effects.lose_started(run, "The run ended while the tool was running.")
            run.output = masking.hide(run, output)
            runs.close(run, RunStatus.SUCCEEDED, owner=Owner.WORKFLOW)
        case Paused():
            effects.lose_started(run, "The run paused while the tool was running.")
            _pause(run, attempt, ending)
        case Failed(error):
            effects.lose_started(run, error)
            _fail(run, ending)
        case Lost(reason, _, overdue_id):
            effects.lose_started(run, reason, overdue_id)
            _recover(run, reason)


def _pause(run: Run, attempt: Attempt, pause: Paused) -> None:
    for question in pause.questions:
        if answers.stored_decision(run.pk, question) is None:
            cards.open_review(run, attempt, question)
    ruled = [held.question for held in pause.held if held.question]
    for question in ruled:
        cards.open_review(run, attempt, question)
    cards.open_unknown(run, attempt, [held for held in pause.held if held.effect_id])
    if run.reviews.filter(status=ReviewStatus.PENDING).exists():
        otherwise = Owner.POLICY if ruled else Owner.EXECUTOR
        move(run, RunStatus.WAITING, owner=Owner.WORKFLOW if pause.questions else otherwise)
    else:
        reason = "The outcome that it paused for has been settled meanwhile."
        move(run, RunStatus.QUEUED, owner=Owner.EXECUTOR, reason=reason)


def _recover(run: Run, reason: str) -> None:
    """The graph goes on from its checkpoint. The guard holds a call whose outcome was lost."""
    if run.attempts.filter(ending="crashed").count() >= MAX_CRASHES:
        error = f"{reason} It has died {MAX_CRASHES} times in this run, which is not tried again."
        _fail(run, Failed(error, Owner.EXECUTOR))
    else:
        move(run, RunStatus.QUEUED, owner=Owner.EXECUTOR, reason=reason)


def _fail(run: Run, failure: Failed) -> None:
    run.error, run.trace = masking.hide(run, [failure.error, failure.trace])
    runs.close(run, RunStatus.FAILED, owner=failure.owner, error=failure.error)
