"""The one way to lock a run and the one way to change its status.

Locks are taken in this order: thread, run, attempt, review, effect, audit chain.
"""

from uuid import UUID

from django.db.models.functions import Now

from interlock import dispatch, live
from interlock.actions import audit, legs, notices
from interlock.models import Attempt, Run, Thread
from interlock.protocol.errors import NotFound
from interlock.protocol.states import ENDED, Owner, RunStatus
from interlock.queries.queue import claimable


class Stale(Exception):
    """The attempt has ended or lost its lease, and may write nothing more."""


def lock_run(run_id: UUID | str) -> Run:
    thread_id = Run.objects.filter(pk=run_id).values("thread_id")
    if not Thread.objects.select_for_update(no_key=True).filter(pk__in=thread_id).values("pk"):
        raise NotFound(f"There is no run {run_id}.")
    return Run.objects.select_for_update(no_key=True).get(pk=run_id)


def lock_run_for(attempt: Attempt) -> Run:
    run = lock_run(attempt.run_id)
    held = Attempt.objects.filter(pk=attempt.pk, ended_at=None, lease_expires_at__gt=Now())
    if not held.exists():
        raise Stale
    return run


def move(
    run: Run, status: RunStatus, *, owner: Owner, actor: str | None = None, **detail: object
) -> None:
    """Saves a locked run under a new status. The database refuses an edge that is not listed."""
    previous = run.status
    entry = audit.record(
        f"run.{status}", owner=owner, actor=actor, run=run, detail={"from": previous, **detail}
    )
    run.status, run.status_owner, run.status_at = status.value, owner.value, entry.at
    run.save(
        update_fields=[
            "status",
            "status_owner",
            "status_at",
            "output",
            "error",
            "trace",
            "stop_confirmed",
        ]
    )
    legs.follow(run, previous)
    if status == RunStatus.FAILED:
        notices.run_failed(run)
    if status == RunStatus.QUEUED:
        dispatch.send(run.pk, run.agent)
    elif status in ENDED:
        for next_id in claimable().filter(thread=run.thread_id).values_list("pk", flat=True):
            dispatch.send(next_id, run.agent)
    live.run_changed(run.pk, inbox=RunStatus.WAITING in (previous, status))
