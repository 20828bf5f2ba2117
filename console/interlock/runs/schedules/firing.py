"""Starts the runs of schedules that are due. Any number of workers may do so at once.

A firing, its run, its audit entries and the schedule's next time commit together, under the
schedule's lock. So each time is used once, whichever worker dies when.
"""

import itertools
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock.accounts import access
from interlock.database import prepared
from interlock.governance.masks import masked_values
from interlock.models import Firing, Run, Schedule, Secret, Thread
from interlock.models.schedules import Outcome, Overlap
from interlock.protocol import masks, origins
from interlock.protocol.errors import Conflict, Forbidden, Refusal
from interlock.protocol.states import ACTIVE, Owner, RunStatus
from interlock.runs import legs, lifecycle, threads
from interlock.runs.schedules import editing, records, schedule_list
from interlock.runs.transitions import lock_run

# Long enough for a deploy or a reboot, and too short to send the morning's report at night.
LATEST_START = timedelta(hours=1)
# Counting happens under the lock. This is a week of minutes.
_MOST_COUNTED = 10_080
# A run that failed early has learned no secret, so a few are asked.
_RUNS_REMEMBERED = 10
_UNFINISHED = (RunStatus.QUEUED, *ACTIVE)
_ACTIONS = {
    Outcome.STARTED: "schedule.fired",
    Outcome.SKIPPED: "schedule.skipped",
    Outcome.MISSED: "schedule.missed",
    Outcome.FAILED: "schedule.failed",
}


@prepared.query
def due() -> QuerySet[Schedule, Any]:
    """The id and the time of each."""
    found = Schedule.objects.filter(due_at__lte=Now()).order_by("due_at")
    return found.values_list("pk", "due_at")


@transaction.atomic
def fire(schedule_id: UUID, due_at: datetime) -> None:
    """Deals with this time, unless another worker has or is doing so."""
    if (schedule := _lock_if_due(schedule_id, due_at)) is None:
        return
    if obstacle := _lasting_obstacle(schedule):
        _note(schedule, due_at, Outcome.SKIPPED, reason=obstacle)
        records.pause(schedule, because=obstacle)
        return
    now = records.now()
    following = records.due_after(schedule, due_at)
    if due_at < now - LATEST_START or (following and following <= now):
        _pass_missed(schedule, due_at, now)
        return
    try:
        with transaction.atomic():
            run = _start(schedule)
    except Refusal as refusal:
        _note(schedule, due_at, Outcome.SKIPPED, reason=refusal.message)
    else:
        _note(schedule, due_at, Outcome.STARTED, run=run)
    _move_on(schedule, following)


@transaction.atomic
def give_up(schedule_id: UUID, due_at: datetime) -> None:
    """After `fire` met an error. The schedule goes on with its next time, if that can be found."""
    if (schedule := _lock_if_due(schedule_id, due_at)) is None:
        return
    reason = "Interlock met an error. The worker's log has the details."
    _note(schedule, due_at, Outcome.FAILED, reason=reason)
    try:
        following = records.due_after(schedule, records.now())
    except Exception:
        because = f"A worker could not work out its next time in {schedule.time_zone}."
        records.pause(schedule, because=because)
    else:
        _move_on(schedule, following)


def _lock_if_due(schedule_id: UUID, due_at: datetime) -> Schedule | None:
    free = Schedule.objects.select_for_update(skip_locked=True)
    return free.filter(pk=schedule_id, due_at=due_at).first()


def _lasting_obstacle(schedule: Schedule) -> str:
    author = schedule.author
    if not access.may_start(author):
        return f"Its author, {author.username}, may no longer start runs."
    try:
        editing.require_usable_thread(schedule)
    except Forbidden:
        return f"Its author, {author.username}, may no longer use its thread."
    except Refusal as refusal:
        return refusal.message
    return ""


def _pass_missed(schedule: Schedule, first: datetime, now: datetime) -> None:
    """Leaves only the latest time due, and that only if it is recent. The next look fires it."""
    upcoming = records.due_after(schedule, max(first, now - LATEST_START))
    while upcoming and (later := records.due_after(schedule, upcoming)) and later <= now:
        upcoming = later
    until = min(filter(None, (now, schedule.end_at)))
    passed = itertools.takewhile(
        lambda each: each <= until and each != upcoming, schedule.cron.times_after(first)
    )
    times = 1 + sum(1 for _ in itertools.islice(passed, _MOST_COUNTED - 1))
    reason = "No worker was running at the time."
    if times > 1:
        more = " or more" if times == _MOST_COUNTED else ""
        reason = f"No worker was running for {times:,}{more} of its times in a row."
    _note(schedule, first, Outcome.MISSED, reason=reason, times=times)
    _move_on(schedule, upcoming)


def _start(schedule: Schedule) -> Run:
    if schedule.thread_id:
        threads.locked.lock(schedule.thread_id)
    _settle_overlap(schedule)
    metadata = schedule.metadata | {"cron_id": str(schedule.pk)}
    with origins.by_schedule(schedule.pk):
        return lifecycle.start(
            person=schedule.author,
            agent=schedule.agent,
            input=schedule.input,
            thread_id=schedule.thread_id or _new_thread(schedule, metadata).pk,
            options=schedule.options,
            following=legs.Following(
                stream_modes=schedule.stream_modes,
                stream_subgraphs=schedule.stream_subgraphs,
                metadata=metadata,
            ),
        )


def _settle_overlap(schedule: Schedule) -> None:
    own = Run.objects.filter(firing__schedule=schedule, status__in=_UNFINISHED)
    earlier = own.order_by("created_at").values_list("pk", "status")
    if schedule.overlap == Overlap.SKIP and (unfinished := earlier.first()):
        raise Conflict("Its earlier run {} is still {}.".format(*unfinished))
    if schedule.overlap == Overlap.REPLACE:
        # All are locked before the audit chain is.
        for run in [lock_run(run_id) for run_id, _ in earlier]:
            if run.status in _UNFINISHED and run.status != RunStatus.CANCELLING:
                reason = "The next run of its schedule replaced it."
                lifecycle.cancel_locked(run, owner=Owner.POLICY, actor=None, reason=reason)


def _new_thread(schedule: Schedule, metadata: dict[str, object]) -> Thread:
    """With the secrets that earlier runs found in the input, so that this one never shows them."""
    thread = Thread.objects.create(agent=schedule.agent, creator=schedule.author, metadata=metadata)
    recent = schedule.firings.exclude(run=None).order_by("-due_at")[:_RUNS_REMEMBERED]
    known = Secret.objects.filter(thread__in=recent.values("run__thread"))
    found = masked_values.of_thread(thread.pk)
    found.known.update(known.values_list("placeholder", "value"))
    found.names = masks.names_in(schedule_list.masks_of(schedule.agent))
    Secret.objects.bulk_create(
        Secret(thread=thread, placeholder=placeholder, value=found.known[placeholder])
        for placeholder in masks.placeholders(found.hide(schedule.input))
    )
    return thread


def _note(
    schedule: Schedule,
    due_at: datetime,
    outcome: Outcome,
    *,
    run: Run | None = None,
    reason: str = "",
    times: int = 1,
) -> None:
    Firing.objects.create(
        schedule=schedule, due_at=due_at, outcome=outcome.value, run=run, reason=reason, times=times
    )
    detail: dict[str, object] = {"reason": reason} if reason else {}
    if outcome == Outcome.MISSED:
        detail["times"] = times
    records.record(_ACTIONS[outcome], schedule, by=None, run=run, due_at=due_at, **detail)


def _move_on(schedule: Schedule, due_at: datetime | None) -> None:
    schedule.due_at = due_at
    schedule.save(update_fields=["due_at"])
