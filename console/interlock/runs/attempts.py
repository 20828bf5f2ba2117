"""Claiming a run, holding its lease, and ending the attempt."""

import dataclasses
from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock import live
from interlock.database import prepared
from interlock.governance.calls import call_history, journal
from interlock.governance.masks import masked_values, masking
from interlock.governance.reviews import cards, review_list, stored_answers
from interlock.models import Attempt, Message, Run, Thread
from interlock.protocol.clock import LEASE, worked_until
from interlock.protocol.control import Catalogue
from interlock.protocol.endings import Ending, Failed, Lost, Paused, Succeeded
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.wire import Job, Rewind
from interlock.runs import attachments, legs, lifecycle, queue
from interlock.runs.transitions import lock_run, move

# A run that takes its executor down this often would do so for ever.
MAX_CRASHES = 3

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
    limits_before = run.budgets, run.masks
    run.budgets, run.masks = dataclasses.asdict(agent.budgets), run.masks | agent.masks
    last = call_history.last_attempt(run)
    [(now, *rewind_to)] = _now_and_rewind(run.thread_id)
    attempt = Attempt(
        run=run,
        number=last.number + 1 if last else 1,
        worker=worker,
        revision=revision,
        rulebook=agent.rulebook,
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
        tokens_left=run.limits.tokens - run.tokens,
        may_be_decided=last is not None or bool(agent.rules),
        passed_breakpoints=stored_answers.passed_breakpoints(run) if last else frozenset(),
        noted=frozenset(_noted(run.thread_id)),
        rewind=_rewind(*rewind_to),
        compensates=call_history.past(run.compensates) if run.compensates else None,
    )
    if (run.budgets, run.masks) != limits_before:
        run.save(update_fields=["budgets", "masks"])
    _add_attempt(attempt)
    detail = {"attempt": attempt.number, "worker": worker, "revision": revision}
    move(run, RunStatus.RUNNING, owner=Owner.EXECUTOR, actor=None, **detail)
    return attempt, job


def _rewind(message_id: UUID | None, checkpoint_id: str) -> Rewind | None:
    if message_id:
        message = Message.objects.get(pk=message_id)
        return Rewind(str(message.run_id), message.key)
    return Rewind(checkpoint_id=checkpoint_id) if checkpoint_id else None


def renew(attempt_ids: Collection[UUID]) -> dict[UUID, str]:
    """Extends the leases that still hold, and returns the status of each one's run."""
    held = prepared.execute(
        "UPDATE interlock_attempt AS attempt SET lease_expires_at = statement_timestamp() + %s "
        "FROM interlock_run AS run WHERE run.id = attempt.run_id AND attempt.id = ANY(%s) "
        "AND ended_at IS NULL AND lease_expires_at > statement_timestamp() "
        "RETURNING attempt.id, run.status",
        [LEASE, list(attempt_ids)],
    )
    return dict(held)


def note_terminating(attempt_id: UUID) -> None:
    _note_progress(attempt_id, "terminating_at")


def note_killing(attempt_id: UUID) -> None:
    _note_progress(attempt_id, "killing_at")


def _note_progress(attempt_id: UUID, field: str) -> None:
    for (run_id,) in prepared.execute(
        f"UPDATE interlock_attempt SET {field} = statement_timestamp() "
        f"WHERE id = %s AND {field} IS NULL RETURNING run_id",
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
    if run.status == RunStatus.CANCELLING and executor_alive:
        return False
    _end(run, attempt, ending, stop_confirmed, worked)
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
            run.output = masking.hide(run, attachments.set_apart(run.thread_id, output))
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
