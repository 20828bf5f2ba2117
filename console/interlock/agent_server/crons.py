"""The SDK's crons, which are schedules."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, cast
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponse
from django.urls import path
from django.utils import timezone
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from interlock.agent_server import assistants, bodies
from interlock.agent_server.base import Call, route, selected
from interlock.models import Schedule
from interlock.models.schedules import Overlap
from interlock.protocol import values
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json
from interlock.runs.schedules import editing, schedule_list

_OVERLAPS = {"reject": Overlap.SKIP, "enqueue": Overlap.ALLOW, "interrupt": Overlap.REPLACE}
_STRATEGIES = {overlap.value: strategy for strategy, overlap in _OVERLAPS.items()}
# The SDK's names for a schedule's settings.
_SETTINGS = {
    "schedule": "expression",
    "timezone": "time_zone",
    "end_time": "end_at",
    "input": "input",
    "config": "config",
    "context": "context",
    "metadata": "metadata",
    "stream_mode": "stream_modes",
    "stream_subgraphs": "stream_subgraphs",
}
_COLUMNS = {
    "cron_id": "pk",
    "assistant_id": "agent",
    "next_run_date": "due_at",
    "end_time": "end_at",
}


def _in_utc_unless_said(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


class _Change(BaseModel):
    model_config = ConfigDict(extra="forbid")

    schedule: str = ""
    timezone: str = "UTC"
    end_time: Annotated[datetime, AfterValidator(_in_utc_unless_said)] | None = None
    enabled: bool | None = None
    input: Any = {}
    config: dict[str, Any] = {}
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    multitask_strategy: Literal["reject", "enqueue", "interrupt"] | None = None
    stream_mode: bodies.Modes = []
    stream_subgraphs: bool = False
    on_run_completed: Literal["keep"] = "keep"
    # Whatever these say, a run is resumable, and durable at each step.
    stream_resumable: bool = True
    durability: Literal["sync", "async", "exit"] = "sync"
    checkpoint_during: bool = True


class _New(_Change):
    assistant_id: str
    schedule: str


class _Filters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    assistant_id: str | None = None
    thread_id: UUID | None = None
    enabled: bool | None = None
    metadata: dict[str, Any] = {}


class _Search(_Filters):
    limit: int = Field(10, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)
    select: bodies.Names | None = None
    sort_by: Literal[
        "cron_id",
        "assistant_id",
        "thread_id",
        "created_at",
        "updated_at",
        "next_run_date",
        "end_time",
    ] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"


def create(call: Call, thread_id: UUID | None = None) -> Json:
    body = call.body(_New)
    schedule = editing.create(
        person=call.person,
        agent=assistants.agent_named(body.assistant_id),
        settings=_settings(body),
        thread_id=thread_id,
        enabled=body.enabled is not False,
    )
    return _shown(schedule)


def get(call: Call, cron_id: str) -> Json:
    return _shown(schedule_list.get_schedule(call.person, _id(cron_id)))


def update(call: Call, cron_id: str) -> Json:
    body = call.body(_Change)
    settings = _settings(body)
    # Here alone a null says something: that there is to be no end.
    if "end_time" in (values.parse(call.request.body or b"{}") or {}):
        settings["end_at"] = body.end_time
    changed = editing.change(
        person=call.person, schedule_id=_id(cron_id), settings=settings, enabled=body.enabled
    )
    return _shown(changed)


def delete(call: Call, cron_id: str) -> Json:
    editing.delete(person=call.person, schedule_id=_id(cron_id))
    return HttpResponse(status=204)


def search(call: Call) -> Json:
    wanted = call.body(_Search)
    sign = "-" if wanted.sort_order == "desc" else ""
    column = _COLUMNS.get(wanted.sort_by, wanted.sort_by)
    found = _matching(call, wanted).order_by(sign + column, "pk")
    page = found[wanted.offset : wanted.offset + wanted.limit]
    return [selected(_shown(schedule), wanted.select) for schedule in page]


def count(call: Call) -> Json:
    return _matching(call, call.body(_Filters)).count()


def _matching(call: Call, wanted: _Filters) -> QuerySet[Schedule]:
    values.check([wanted.assistant_id, wanted.metadata], allow_nul=False)
    agent = assistants.agent_named(wanted.assistant_id) if wanted.assistant_id else None
    found = schedule_list.list_schedules(
        call.person, agent=agent, thread=wanted.thread_id, enabled=wanted.enabled
    )
    return found.filter(metadata__contains=wanted.metadata)


def _id(text: str) -> UUID:
    try:
        return UUID(text)
    except ValueError:
        raise Invalid.at({"cron_id": "This must be a UUID."}) from None


def _settings(body: _Change) -> editing.Settings:
    given = body.model_fields_set & set(_SETTINGS)
    settings = cast(editing.Settings, {_SETTINGS[name]: getattr(body, name) for name in given})
    if body.multitask_strategy:
        settings["overlap"] = _OVERLAPS[body.multitask_strategy].value
    return settings


def _shown(schedule: Schedule) -> dict[str, Json]:
    assistant_id = assistants.id_of(schedule.agent)
    return {
        "cron_id": schedule.pk,
        "assistant_id": assistant_id,
        "thread_id": schedule.thread_id,
        "on_run_completed": None if schedule.thread_id else "keep",
        "schedule": schedule.expression,
        "timezone": schedule.time_zone,
        "end_time": schedule.end_at,
        "enabled": schedule.enabled,
        "next_run_date": schedule.due_at,
        "user_id": schedule.author.username,
        "metadata": schedule.metadata,
        "payload": {
            "assistant_id": assistant_id,
            "input": schedule_list.shown_input(schedule),
            "multitask_strategy": _STRATEGIES[schedule.overlap],
            "stream_mode": schedule.stream_modes,
            "stream_subgraphs": schedule.stream_subgraphs,
        },
        "created_at": schedule.created_at,
        "updated_at": schedule.updated_at,
        "now": timezone.now(),
    }


ROUTES = [
    path("runs/crons", route(POST=create)),
    path("runs/crons/search", route(POST=search)),
    path("runs/crons/count", route(POST=count)),
    path("runs/crons/<cron_id>", route(GET=get, PATCH=update, DELETE=delete)),
    path("threads/<thread_id>/runs/crons", route(POST=create)),
]
