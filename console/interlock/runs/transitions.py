"""The one way to lock a run and the one way to change its status.

Locks are taken in this order: thread, run, attempt, review, effect, audit chain.
Locking a run carries out its pending cancel, if it has one: see `pending_cancels.py`.
"""

from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet, Subquery
from django.db.models.functions import Now

from interlock import live
from interlock.audit import trail
from interlock.database import prepared
from interlock.models import Agent, Attempt, Run, Secret, Thread
from interlock.models.workers import PendingCancel
from interlock.notifications import endings
from interlock.protocol.errors import NotFound
from interlock.protocol.states import ENDED, Owner, RunStatus
from interlock.runs import dispatch, legs, queue

_save_status = prepared.Write("""
    UPDATE interlock_run
    SET status = %(status)s, status_owner = %(status_owner)s, status_at = %(status_at)s,
        output = %(output)s, error = %(error)s, trace = %(trace)s,
        stop_confirmed = %(stop_confirmed)s, active_time = %(active_time)s
    WHERE id = %(id)s
""")


class Stale(Exception):
    """The attempt has ended or lost its lease, and may write nothing more."""


@prepared.query
def _thread_of(run_id: UUID) -> QuerySet[Thread, Any]:
    thread_id = Run.objects.filter(pk=run_id).values("thread_id")
    return Thread.objects.select_for_update(no_key=True).filter(pk__in=thread_id).values_list("pk")


@prepared.query
def _run(run_id: UUID) -> QuerySet[Run]:
    return _to_change().filter(pk=run_id)


@prepared.query
def _run_held_by(run_id: UUID, attempt_id: UUID) -> QuerySet[Run]:
    held = Attempt.objects.filter(pk=attempt_id, ended_at=None, lease_expires_at__gt=Now())
    return _to_change().filter(Exists(held), pk=run_id)


def _to_change() -> QuerySet[Run]:
    has_secrets = Exists(Secret.objects.filter(thread=OuterRef("thread")))
    locked = Run.objects.select_for_update(no_key=True)
    return locked.annotate(  # type: ignore[no-redef]
        locked_at=Now(),
        has_secrets=has_secrets,
        policy_digest=Subquery(Agent.objects.filter(name=OuterRef("agent")).values("policy")),
        has_pending_cancel=Exists(PendingCancel.objects.filter(run_id=OuterRef("pk"))),
    )


def _after_pending_cancel(run: Run) -> Run:
    if run.has_pending_cancel:
        # Late, since `lifecycle` is built on this module.
        from interlock.runs import lifecycle

        lifecycle.carry_out_pending_cancel(run)
    return run


def lock_run(run_id: UUID | str) -> Run:
    run_id = UUID(run_id) if isinstance(run_id, str) else run_id
    _thread_of.lock(run_id)
    if run := prepared.first(_run(run_id)):
        return _after_pending_cancel(run)
    raise NotFound(f"There is no run {run_id}.")


def lock_run_for(attempt: Attempt) -> Run:
    _thread_of.lock(attempt.run_id)
    if run := prepared.first(_run_held_by(attempt.run_id, attempt.pk)):
        return _after_pending_cancel(run)
    raise Stale


def move(
    run: Run, status: RunStatus, *, owner: Owner, actor: str | None = None, **detail: object
) -> None:
    """Saves a locked run under a new status. The database refuses an edge that is not listed."""
    previous = run.status
    entry = trail.record(
        f"run.{status}", owner=owner, actor=actor, run=run, detail={"from": previous, **detail}
    )
    run.status, run.status_owner, run.status_at = status.value, owner.value, entry.at
    _save_status(run)
    if not run.is_outside:
        legs.follow(run, previous)
    if status in ENDED:
        endings.run_ended(run)
    if status == RunStatus.QUEUED:
        dispatch.send(run.pk, run.agent)
    elif status in ENDED:
        for next_id in queue.claimable_on(run.thread_id):
            dispatch.send(next_id, run.agent)
    live.run_changed(run.pk, inbox=RunStatus.WAITING in (previous, status))
