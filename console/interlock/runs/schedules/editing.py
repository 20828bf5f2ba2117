"""Creating, changing, pausing and deleting schedules."""

from datetime import datetime
from typing import TypedDict
from uuid import UUID

from django.db import transaction

from interlock.accounts import access
from interlock.governance.masks import masked_values, masking
from interlock.models import Person, Run, Schedule, Thread
from interlock.protocol import attachments, cron, masks, values
from interlock.protocol.errors import Conflict, Forbidden, Invalid, NotFound
from interlock.protocol.values import Json
from interlock.runs import agents, threads
from interlock.runs.schedules import records, schedule_list

_NAME_LENGTH = 100
# In some time zones, its last day is past the last date that Python has.
_LAST_YEAR = 9999
# The settings that the APIs and the audit trail call something else.
PUBLIC_NAMES = {"expression": "schedule", "time_zone": "timezone", "end_at": "end_time"}


class Settings(TypedDict, total=False):
    """What an author chooses, and can change later."""

    name: str
    expression: str
    time_zone: str
    end_at: datetime | None
    overlap: str
    input: Json
    config: dict[str, Json]
    context: dict[str, Json]
    metadata: dict[str, Json]
    stream_modes: list[str]
    stream_subgraphs: bool


@transaction.atomic
def create(
    *,
    person: Person,
    agent: str,
    settings: Settings,
    thread_id: UUID | None = None,
    enabled: bool = True,
) -> Schedule:
    access.require(access.may_start(person), "a schedule needs the requester or operator role")
    agents.require_runnable(values.storable(agent))
    schedule = Schedule(author=person, agent=agent, thread_id=thread_id, enabled=enabled)
    schedule.paused_by = "" if enabled else person.username
    require_usable_thread(schedule)
    _apply(schedule, settings)
    _plan(schedule)
    schedule.save(force_insert=True)
    records.record("schedule.created", schedule, by=person, **_described(schedule))
    return schedule


@transaction.atomic
def change(
    *,
    person: Person,
    schedule_id: UUID,
    settings: Settings,
    enabled: bool | None = None,
    shown: str | None = None,
) -> Schedule:
    """Changes what is given. `enabled` pauses or resumes it, and the same again is harmless.

    `shown` is the digest of the schedule that the person saw.
    """
    schedule = records.lock(schedule_id)
    require_control(person, schedule)
    if shown not in (None, digest_of(schedule)):
        raise Conflict("This schedule has changed meanwhile. Copy what you typed, and reload.")
    if settings:
        _change_settings(person, schedule, settings)
    if enabled is False and schedule.enabled:
        records.pause(schedule, by=person)
    elif enabled and not schedule.enabled:
        _resume(person, schedule)
    return schedule


@transaction.atomic
def delete(*, person: Person, schedule_id: UUID) -> None:
    """The runs that it has started go on."""
    schedule = records.lock(schedule_id)
    require_control(person, schedule)
    records.record("schedule.deleted", schedule, by=person, name=schedule.name)
    schedule.delete()


def require_usable_thread(schedule: Schedule) -> None:
    """Refuses a thread on which the schedule could never start a run."""
    if schedule.thread_id is None:
        return
    thread = Thread.objects.filter(pk=schedule.thread_id).first()
    if thread is None:
        raise NotFound(f"There is no thread {schedule.thread_id}.")
    allowed = access.may_start(schedule.author, thread)
    access.require(allowed, "only an operator may use others' threads")
    threads.require_hosted(thread)
    if thread.pruned_at:
        raise Conflict("The conversation of its thread is gone. Schedule on a new thread.")
    if thread.agent not in ("", schedule.agent):
        raise Conflict(f"Its thread belongs to {thread.agent!r}. Schedule on a new thread.")


def require_control(person: Person, schedule: Schedule) -> None:
    allowed = access.may_pause_schedule(person, schedule)
    access.require(allowed, "only an operator may pause or delete others' schedules")


def require_author(person: Person, schedule: Schedule) -> None:
    if not access.may_change_schedule(person, schedule):
        raise Forbidden("Only its author may change a schedule, since it acts in their name.")


def digest_of(schedule: Schedule) -> str:
    """Of all that its form shows. It is keyed, since the input may hold a masked value."""
    timing = [schedule.expression, schedule.time_zone, schedule.overlap]
    return masked_values.digest([schedule.name, schedule.input, *timing])


def _change_settings(person: Person, schedule: Schedule, settings: Settings) -> None:
    require_author(person, schedule)
    if not (changed := _apply(schedule, settings)):
        return
    schedule.updated_at = records.now()
    # A later or earlier end leaves a firing that is due now to its worker.
    is_due = schedule.due_at is not None and schedule.due_at <= schedule.updated_at
    if changed & {"expression", "time_zone"} or ("end_at" in changed and not is_due):
        _plan(schedule)
    schedule.save()
    names = sorted(PUBLIC_NAMES.get(name, name) for name in changed)
    records.record("schedule.changed", schedule, by=person, changed=names, **_described(schedule))


def _resume(person: Person, schedule: Schedule) -> None:
    if not access.may_resume_schedule(person, schedule):
        raise Forbidden("Only its author may resume a schedule that no operator paused.")
    if not access.may_start(schedule.author):
        raise Conflict(f"Its author, {schedule.author.username}, may no longer start runs.")
    require_usable_thread(schedule)
    schedule.enabled, schedule.paused_by, schedule.paused_because = True, "", ""
    schedule.updated_at = records.now()
    _plan(schedule)
    schedule.save()
    records.record("schedule.resumed", schedule, by=person, due_at=schedule.due_at)


def _plan(schedule: Schedule) -> None:
    schedule.due_at = records.due_after(schedule, records.now())


def _apply(schedule: Schedule, settings: Settings) -> set[str]:
    """Sets and checks them. Returns the names of those that now differ."""
    before = {name: values.digest(values.plain(getattr(schedule, name))) for name in settings}
    for name, value in settings.items():
        setattr(schedule, name, value)
    schedule.expression = cron.clean_expression(schedule.expression)
    schedule.time_zone = cron.clean_time_zone(schedule.time_zone)
    schedule.name = schedule.name.strip()
    if len(schedule.name) > _NAME_LENGTH or not values.is_one_line(schedule.name):
        raise Invalid.at({"name": f"Use one line of up to {_NAME_LENGTH} characters."})
    for name in ("input", "metadata"):
        try:
            values.check(getattr(schedule, name), allow_nul=False)
        except Invalid as error:
            raise Invalid.at({name: error.message}) from None
    masks.refuse_placeholders("input", schedule.input)
    if schedule.input is None:
        raise Invalid.at({"input": "This must not be null. Send {} for an empty input."})
    schedule.options.check()
    if (end_at := settings.get("end_at")) and end_at <= records.now():
        raise Invalid.at({"end_time": "This time has passed. Choose a later one, or none."})
    if end_at and end_at.year == _LAST_YEAR:
        raise Invalid.at({"end_time": "This is too far off. For no end, leave it out."})
    return {
        name
        for name, digest in before.items()
        if digest != values.digest(values.plain(getattr(schedule, name)))
    }


def _described(schedule: Schedule) -> dict[str, Json]:
    like_its_runs = Run(agent=schedule.agent, masks=schedule_list.masks_of(schedule.agent))
    input = attachments.without_content(schedule.input)
    return {
        "name": schedule.name,
        "schedule": schedule.expression,
        "timezone": schedule.time_zone,
        "end_time": schedule.end_at,
        "overlap": schedule.overlap,
        "thread_id": schedule.thread_id,
        "enabled": schedule.enabled,
        "input": masking.for_audit(like_its_runs, input),
        "setting_names": sorted(schedule.options.settings),
    }
