"""Claiming a run, holding its lease, and ending the attempt."""

from collections.abc import Collection
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock import live
from interlock.database import prepared
from interlock.database.sweeps import Sweep
from interlock.governance.calls import call_history, journal
from interlock.governance.masks import masked_values, masking
from interlock.governance.reviews import cards, review_list, stored_answers
from interlock.governance.rules import versions
from interlock.models import Attempt, Message, Run, Thread
from interlock.protocol.clock import LEASE, worked_until
from interlock.protocol.control import Catalogue
from interlock.protocol.endings import Ending, Failed, Lost, Paused, Succeeded
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.wire import Job, Rewind
from interlock.runs import attachments, large_values, legs, lifecycle, queue
from interlock.runs.transitions import lock_run, lock_run_for, move

# A run that takes its executor down this often would do so for ever.
MAX_CRASHES = 3

_lapses = Sweep[UUID]("Recovering attempt")

_add_attempt = prepared.Write("""
    INSERT INTO interlock_attempt (
        id, created_at, run_id, number, worker, revision, rulebook, versions,
        lease_expires_at, model, model_calls, tokens, typing, ending, stop_confirmed
    ) VALUES (
        %(id)s, %(created_at)s, %(run)s, %(number)s, %(worker)s, %(revision)s, %(rulebook)s,
        %(versions)s, %(lease_expires_at)s, '', 0, 0, '', '', false
    )
""")


@prepared.query
def _now_and_rewind(thread_id: UUID) -> QuerySet[Thread, Any]:
    thread = Thread.objects.filter(pk=thread_id).annotate(now=Now())
    return thread.values_list("now", "rewind_to", "rewind_checkpoint")


@prepared.query
def _noted(thread_id: UUID) -> QuerySet[Message, str]:
    return Message.objects.filter(thread=thread_id, active=True).values_list("key", flat=True)


@prepared.query
def _lock_if_open(attempt_id: UUID) -> QuerySet[Attempt, Any]:
    """FOR UPDATE waits out a write to LangGraph's store that has passed its check of this row."""
    return (
        Attempt.objects.select_for_update().filter(pk=attempt_id, ended_at=None).values_list("pk")
    )


@transaction.atomic
def claim(run_id: UUID | str, *, worker: str, catalogue: Catalogue) -> tuple[Attempt, Job] | None:
    """None for a duplicate delivery, or for a run whose turn on its thread has not come."""
    run = lock_run(run_id)
    agent = next((a for a in catalogue.agents if a.name == run.agent and not a.error), None)
    if agent is None or run.status != RunStatus.QUEUED:
        return None
    revision = agent.revision
    if run.pk not in queue.claimable_on(run.thread_id):
        return None
    versions.copy_to(run)
    last = call_history.last_attempt(run)
    [(now, *rewind_to)] = _now_and_rewind(run.thread_id)
    attempt = Attempt(
        run=run,
        number=last.number + 1 if last else 1,
        worker=worker,
        revision=revision,
        rulebook=versions.of_run(run).rulebook,
        versions=catalogue.versions,
        created_at=now,
        lease_expires_at=now + LEASE,
    )
    # After a crash or a redeploy the graph may no longer be asking what was answered. It is
    # then made to ask again, and its questions are matched to the stored decisions.
    same_pause = last is not None and last.ending == "paused" and last.revision == revision
    reveal = masked_values.of_run(run).reveal
    leg = legs.latest(run)
    job = Job(
        run_id=str(run.pk),
        attempt_id=str(attempt.pk),
        thread_id=str(run.thread_id),
        agent=run.agent,
        requester=run.requester_name,
        input=attachments.put_back(run.thread_id, reveal(run.input)),
        options=run.options,
        stream_modes=leg.stream_modes,
        stream_subgraphs=leg.stream_subgraphs,
        answers=reveal(stored_answers.to_pause(last)) if last and same_pause else None,
        is_first=last is None,
        passed_breakpoints=stored_answers.passed_breakpoints(run) if last else frozenset(),
        noted=frozenset(_noted(run.thread_id)),
        pieces=frozenset(large_values.digests_of(run.thread_id)),
        rewind=_rewind(*rewind_to),
        compensates=call_history.past(run.compensates) if run.compensates else None,
    )
    _add_attempt(attempt)
    detail = {"attempt": attempt.number, "worker": worker, "revision": revision}
    move(run, RunStatus.RUNNING, owner=Owner.EXECUTOR, actor=None, **detail)
    return attempt, job


@transaction.atomic
def take_policy(attempt: Attempt) -> Run:
    """For an attempt that began under another version."""
    run = lock_run_for(attempt)
    versions.copy_to(run)
    return run


def _rewind(message_id: UUID | None, checkpoint_id: str) -> Rewind | None:
    if message_id:
        message = Message.objects.get(pk=message_id)
        return Rewind(str(message.run_id), message.key)
    return Rewind(checkpoint_id=checkpoint_id) if checkpoint_id else None


@transaction.atomic
def fail_queued(run_id: UUID, error: str) -> None:
    run = lock_run(run_id)
    if run.status == RunStatus.QUEUED:
        _fail(run, Failed(error, Owner.EXECUTOR))


class Lease(NamedTuple):
    run_status: str
    is_renewed: bool


def renew(attempt_ids: Collection[UUID]) -> dict[UUID, Lease]:
    """Extends the leases that still hold, and returns those.

    It passes over a row that is locked: one attempt's long write must not cost the others theirs.
    """
    held = prepared.execute(
        """
        WITH free AS (
            SELECT id FROM interlock_attempt
            WHERE id = ANY(%s) AND ended_at IS NULL AND lease_expires_at > statement_timestamp()
            FOR NO KEY UPDATE SKIP LOCKED
        ), renewed AS (
            UPDATE interlock_attempt SET lease_expires_at = statement_timestamp() + %s
            WHERE id IN (SELECT id FROM free) RETURNING id
        )
        SELECT attempt.id, run.status, attempt.id IN (SELECT id FROM renewed)
        FROM interlock_attempt AS attempt JOIN interlock_run AS run ON run.id = attempt.run_id
        WHERE attempt.id = ANY(%s) AND ended_at IS NULL AND lease_expires_at > statement_timestamp()
        """,
        [list(attempt_ids), LEASE, list(attempt_ids)],
    )
    return {attempt_id: Lease(*lease) for attempt_id, *lease in held}


def note_terminating(attempt_ids: Collection[UUID]) -> None:
    """It passes over a row that is locked, which the next heartbeat or the ending then notes."""
    for (run_id,) in prepared.execute(
        """
        UPDATE interlock_attempt SET terminating_at = coalesce(killing_at, statement_timestamp())
        WHERE id IN (
            SELECT id FROM interlock_attempt WHERE id = ANY(%s) AND terminating_at IS NULL
            FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING run_id
        """,
        [list(attempt_ids)],
    ):
        live.run_changed(run_id)


def note_killing(attempt_id: UUID) -> None:
    for (run_id,) in prepared.execute(
        "UPDATE interlock_attempt SET killing_at = statement_timestamp() "
        "WHERE id = %s AND killing_at IS NULL RETURNING run_id",
        [attempt_id],
    ):
        live.run_changed(run_id)


@transaction.atomic
def end(
    attempt: Attempt,
    ending: Ending,
    *,
    stop_confirmed: bool,
    executor_alive: bool,
    worked: float | None = None,
) -> bool:
    """Ends the attempt, and adds the seconds that its worker has counted to the run's time.

    Returns False, having changed nothing, if a cancel needs the executor to be killed first.
    """
    run = lock_run(attempt.run_id)
    if not _lock_if_open(attempt.pk):
        return True
    if run.status == RunStatus.CANCELLING:
        if executor_alive:
            return False
        note_terminating([attempt.pk])
    _end(run, attempt, ending, stop_confirmed, worked)
    return True


def recover_lapsed(spared: Collection[UUID] = ()) -> None:
    """Ends the attempts whose worker no longer renews their lease, except the `spared`."""
    lapsed = Attempt.objects.filter(ended_at=None, lease_expires_at__lte=Now())
    due = lapsed.exclude(pk__in=[*spared, *_lapses.resting()])
    for attempt_id, run_id in due.values_list("pk", "run_id"):
        with _lapses.row(attempt_id), transaction.atomic():
            run = lock_run(run_id)
            if attempt := lapsed.select_for_update(skip_locked=True).filter(pk=attempt_id).first():
                lost = Lost(f"The worker {attempt.worker} was lost.")
                _end(run, attempt, lost, attempt.stop_confirmed)


def _end(
    run: Run, attempt: Attempt, ending: Ending, stop_confirmed: bool, worked: float | None = None
) -> None:
    cancelling = run.status == RunStatus.CANCELLING
    name = "crashed" if isinstance(ending, Lost) and ending.crash else type(ending).__name__.lower()
    [(began, ended, lease_expires_at)] = prepared.execute(
        "UPDATE interlock_attempt SET ended_at = statement_timestamp(), ending = %s, "
        "stop_confirmed = %s WHERE id = %s RETURNING created_at, ended_at, lease_expires_at",
        ["cancelled" if cancelling else name, stop_confirmed, attempt.pk],
    )
    if worked is None:
        worked = max(0, (worked_until(ended, lease_expires_at) - began).total_seconds())
    # Every way on from here changes the run's status, which saves this too.
    run.active_time += worked
    if cancelling:
        journal.lose_started(run, "The run was cancelled while the tool was running.")
        lifecycle.finish_cancel(run, owner=Owner.EXECUTOR)
        return
    match ending:
        case Succeeded(output):
            journal.lose_started(run, "The run ended while the tool was running.")
            shown = masking.hide(run, attachments.set_apart(run.thread_id, output))
            run.output = large_values.shrunk(run.thread_id, shown)
            lifecycle.close(run, RunStatus.SUCCEEDED, owner=Owner.WORKFLOW)
        case Paused():
            journal.lose_started(run, "The run paused while the tool was running.")
            _pause(run, attempt, ending)
        case Failed(error):
            journal.lose_started(run, error)
            _fail(run, ending)
        case Lost(reason, _, overdue_id):
            journal.lose_started(run, reason, overdue_id)
            _recover(run, reason)


def _pause(run: Run, attempt: Attempt, pause: Paused) -> None:
    for question in pause.questions:
        if stored_answers.stored_decision(run.pk, question) is None:
            cards.open_review(run, attempt, question)
    ruled = [held.question for held in pause.held if held.question]
    for question in ruled:
        cards.open_review(run, attempt, question)
    cards.open_unknown(run, attempt, [held for held in pause.held if held.effect_id])
    if review_list.waits_for_anybody(run.pk):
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
    lifecycle.close(run, RunStatus.FAILED, owner=failure.owner, error=failure.error)
