"""Schedules and their firings."""

from datetime import datetime
from typing import Any, Literal, cast
from uuid import UUID

from django.http import HttpResponse
from ninja import Body, Query, Router, Schema, Status
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from interlock.api import shapes
from interlock.api.base import Authenticated, answers, page
from interlock.api.idempotency import IdempotencyKey, once
from interlock.database import paging
from interlock.models import Schedule
from interlock.models.schedules import Outcome, Overlap
from interlock.protocol import values
from interlock.protocol.values import Json
from interlock.runs.schedules import editing, schedule_list

router = Router(tags=["Schedules"])

_RENAMED = {public: name for name, public in editing.PUBLIC_NAMES.items()}


class ScheduleChange(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid", use_enum_values=True)

    name: str = ""
    schedule: str = Field("", examples=["0 9 * * MON-FRI"])
    timezone: str = Field("UTC", examples=["Europe/Paris"])
    end_time: AwareDatetime | None = None
    overlap: Overlap = Overlap.SKIP
    input: Any = None
    config: dict[str, Any] = {}
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    enabled: bool | None = Field(None, description="False pauses it, and true resumes it.")


class NewSchedule(ScheduleChange):
    agent: str = Field(examples=["support"])
    schedule: str = Field(description="A cron expression.", examples=["0 9 * * MON-FRI"])
    input: Any = Field(examples=[{"messages": [{"role": "user", "content": "Chase invoices"}]}])
    thread_id: UUID | None = Field(None, description="Without it, each run gets a new thread.")


class ScheduleOut(Schema):
    id: UUID
    name: str
    agent: str
    author: str = Field(validation_alias="author.username")
    thread_id: UUID | None
    schedule: str = Field(validation_alias="expression")
    timezone: str = Field(validation_alias="time_zone")
    end_time: datetime | None = Field(validation_alias="end_at")
    overlap: Overlap
    input: Any = Field(description="Null if the agent has masks.")
    metadata: dict[str, Any]
    enabled: bool
    status: Literal["active", "paused", "ended"]
    paused_by: str
    paused_because: str = Field(description="Why it paused itself.")
    next_firing: datetime | None = Field(validation_alias="due_at")
    created_at: datetime

    @staticmethod
    def resolve_input(schedule: Schedule) -> Json:
        return schedule_list.shown_input(schedule)


class FiringOut(Schema):
    due_at: datetime
    outcome: Outcome
    run_id: UUID | None
    reason: str
    times: int = Field(description="More than 1 for times that were missed in a row.")


class ScheduleList(Schema):
    items: list[ScheduleOut]
    next_cursor: str | None


class FiringList(Schema):
    items: list[FiringOut]
    next_cursor: str | None


def _settings(body: ScheduleChange) -> editing.Settings:
    given = body.model_fields_set - {"enabled", "agent", "thread_id"}
    return cast(editing.Settings, {_RENAMED.get(name, name): getattr(body, name) for name in given})


@router.post("/schedules", response=answers(ScheduleOut, 201))
def create_schedule(
    request: Authenticated, body: Body[NewSchedule], key: IdempotencyKey = None
) -> HttpResponse:
    """Its runs are started in your name, for as long as you may start runs."""

    def create() -> Schedule:
        return editing.create(
            person=request.auth,
            agent=body.agent,
            settings=_settings(body),
            thread_id=body.thread_id,
            enabled=body.enabled is not False,
        )

    return once(request, key, create, ScheduleOut, 201)


@router.get("/schedules", response=answers(ScheduleList))
def list_schedules(
    request: Authenticated,
    query: Query[shapes.Paging],
    agent: str | None = None,
    thread: UUID | None = None,
    enabled: bool | None = None,
) -> paging.Page[Any]:
    agent = values.storable(agent) if agent else None
    found = schedule_list.list_schedules(request.auth, agent=agent, thread=thread, enabled=enabled)
    return page(found, query)


@router.get("/schedules/{id}", response=answers(ScheduleOut))
def get_schedule(request: Authenticated, id: UUID) -> Schedule:
    return schedule_list.get_schedule(request.auth, id)


@router.patch("/schedules/{id}", response=answers(ScheduleOut))
def change_schedule(request: Authenticated, id: UUID, body: Body[ScheduleChange]) -> Schedule:
    """Its author may change anything. An operator may send only `enabled`."""
    return editing.change(
        person=request.auth, schedule_id=id, settings=_settings(body), enabled=body.enabled
    )


@router.delete("/schedules/{id}", response={204: None} | answers(shapes.Error, 404))
def delete_schedule(request: Authenticated, id: UUID) -> Status[None]:
    """The runs that it has started go on."""
    editing.delete(person=request.auth, schedule_id=id)
    return Status(204, None)


@router.get("/schedules/{id}/firings", response=answers(FiringList))
def list_firings(request: Authenticated, id: UUID, query: Query[shapes.Paging]) -> paging.Page[Any]:
    return page(schedule_list.list_firings(request.auth, id), query)
