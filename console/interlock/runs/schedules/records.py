"""Locking a schedule, pausing it, and writing its audit entries."""

from datetime import datetime
from uuid import UUID

from interlock.audit import trail
from interlock.database import prepared
from interlock.models import Person, Run, Schedule
from interlock.protocol.errors import NotFound
from interlock.protocol.states import Owner


def lock(schedule_id: UUID) -> Schedule:
    if schedule := Schedule.objects.select_for_update().filter(pk=schedule_id).first():
        return schedule
    raise NotFound(f"There is no schedule {schedule_id}.")


def now() -> datetime:
    """The database's clock. Read after the lock, it is later than every firing so far."""
    moment: datetime = prepared.execute("SELECT clock_timestamp()")[0][0]
    return moment


def due_after(schedule: Schedule, moment: datetime) -> datetime | None:
    due = next(schedule.cron.times_after(moment), None) if schedule.enabled else None
    return None if due and schedule.end_at and due > schedule.end_at else due


def pause(schedule: Schedule, *, by: Person | None = None, because: str = "") -> None:
    """Pauses a locked schedule. Without `by`, it pauses itself."""
    schedule.enabled, schedule.due_at, schedule.updated_at = False, None, now()
    schedule.paused_by, schedule.paused_because = by.username if by else "", because
    schedule.save(update_fields=["enabled", "due_at", "updated_at", "paused_by", "paused_because"])
    record("schedule.paused", schedule, by=by, reason=because)


def pause_all_of(author: Person, because: str) -> None:
    # All are locked before the audit chain is.
    own = Schedule.objects.select_for_update().filter(author=author, enabled=True)
    for schedule in list(own.order_by("created_at")):
        pause(schedule, because=because)


def record(
    action: str,
    schedule: Schedule,
    /,
    *,
    by: Person | None = None,
    run: Run | None = None,
    **more: object,
) -> None:
    trail.record(
        action,
        owner=Owner.HUMAN if by else Owner.POLICY,
        actor=by.username if by else None,
        run=run,
        agent=schedule.agent,
        detail={"schedule_id": schedule.pk, "person": schedule.author.username, **more},
    )
