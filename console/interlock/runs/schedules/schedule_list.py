"""Reading schedules."""

from uuid import UUID

from django.db.models import OuterRef, QuerySet, Subquery

from interlock.accounts import access
from interlock.models import Agent, Firing, Person, Schedule
from interlock.protocol.errors import NotFound
from interlock.protocol.values import Json


def list_schedules(
    person: Person,
    *,
    agent: str | None = None,
    thread: UUID | None = None,
    enabled: bool | None = None,
) -> QuerySet[Schedule]:
    masks = Agent.objects.filter(name=OuterRef("agent")).values("masks")
    found = Schedule.objects.select_related("author").annotate(agent_masks=Subquery(masks))
    found = found.filter(access.readable_schedules(person))
    wanted = {"agent": agent, "thread_id": thread, "enabled": enabled}
    return found.filter(**{name: value for name, value in wanted.items() if value is not None})


def get_schedule(person: Person, schedule_id: UUID) -> Schedule:
    schedule = Schedule.objects.select_related("author").filter(pk=schedule_id).first()
    if schedule is None:
        raise NotFound(f"There is no schedule {schedule_id}.")
    access.require(access.may_read_schedule(person, schedule), "this schedule is somebody else's")
    return schedule


def list_firings(person: Person, schedule_id: UUID) -> QuerySet[Firing]:
    return _with_status(get_schedule(person, schedule_id).firings.all())


def latest_firings(schedules: list[Schedule]) -> dict[UUID, Firing]:
    """By schedule. The caller has already been allowed to read these."""
    newest = Firing.objects.filter(schedule=OuterRef("pk")).order_by("-due_at").values("pk")[:1]
    chosen = Schedule.objects.filter(pk__in=[each.pk for each in schedules])
    found = Firing.objects.filter(pk__in=chosen.annotate(last=Subquery(newest)).values("last"))
    return {firing.schedule_id: firing for firing in _with_status(found)}


def _with_status(firings: QuerySet[Firing]) -> QuerySet[Firing]:
    return firings.select_related("run").defer("run__input", "run__output", "run__trace")


def masks_of(agent: str) -> Json:
    return Agent.objects.filter(name=agent).values_list("masks", flat=True).first() or {}


def shown_input(schedule: Schedule) -> Json:
    """None where the agent has masks: until a call is made, any part of it may be a secret."""
    # A list has read them along with its rows.
    masks = schedule.agent_masks if hasattr(schedule, "agent_masks") else masks_of(schedule.agent)
    return None if masks else schedule.input
