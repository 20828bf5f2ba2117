"""Schedules: their list, each one's firings, and the form for a new one."""

import itertools
from collections.abc import Mapping
from datetime import datetime
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from interlock.accounts import access
from interlock.database import paging
from interlock.models import Person, Schedule
from interlock.models.schedules import Overlap
from interlock.protocol import attachments, cron, values
from interlock.protocol.errors import Invalid, NotFound
from interlock.protocol.values import Json
from interlock.runs import agents
from interlock.runs.schedules import editing, schedule_list
from interlock.web import pages

_TIMES_SHOWN = 3
_OVERLAPS = {
    Overlap.SKIP.value: "Skip this firing",
    Overlap.ALLOW.value: "Start another run",
    Overlap.REPLACE.value: "Cancel that run, and start a new one",
}


def live_list(person: Person, params: Mapping[str, str]) -> pages.Live:
    filters, cursor = pages.filters_in(params, "agent"), params.get("cursor")
    found = schedule_list.list_schedules(person, agent=filters.get("agent"))
    found = found.defer("input", "config", "context")
    page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    latest = schedule_list.latest_firings(page.items)
    context = {
        "rows": [(schedule, latest.get(schedule.pk)) for schedule in page.items],
        "filters": filters,
        "pager": pages.pager(filters, cursor, page.next_cursor),
    }
    return pages.Live("schedules/table.html", context)


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    params = request.GET.dict() | {"page": "schedules"}
    context = live_list(person, params).context | {"agents": agents.offered()}
    return pages.show(request, person, "schedules/index.html", context, socket=params)


def live_schedule(person: Person, params: Mapping[str, str]) -> pages.Live:
    if (schedule_id := pages.id_in(params, "schedule")) is None:
        raise NotFound("There is no such schedule.")
    schedule, cursor = schedule_list.get_schedule(person, schedule_id), params.get("cursor")
    firings = schedule_list.list_firings(person, schedule_id)
    page = paging.page(firings, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    input, _ = attachments.split(schedule_list.shown_input(schedule))
    context = {
        "schedule": schedule,
        "input": input,
        "message": _lone_message(input),
        "later": _later_times(schedule),
        "overlap": _OVERLAPS[schedule.overlap],
        "firings": page.items,
        "pager": pages.pager({}, cursor, page.next_cursor),
        "may_pause": access.may_pause_schedule(person, schedule),
        "may_resume": access.may_resume_schedule(person, schedule),
    }
    return pages.Live("schedules/live.html", context)


def _lone_message(input: Json) -> str:
    """The text of an input that holds nothing else."""
    match input:
        case {"messages": [{"role": "user", "content": str(text), **more}]}:
            return "" if more or len(input) > 1 else text
    return ""


def _later_times(schedule: Schedule) -> list[datetime]:
    if schedule.due_at is None:
        return []
    times = itertools.islice(schedule.cron.times_after(schedule.due_at), _TIMES_SHOWN)
    return [each for each in times if schedule.end_at is None or each <= schedule.end_at]


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person, schedule_id: UUID) -> HttpResponse:
    params = request.GET.dict() | {"page": "schedule", "schedule": str(schedule_id)}
    context = live_schedule(person, params).context
    return pages.show(request, person, "schedules/show.html", context, socket=params)


@require_http_methods(["GET", "POST"])
@pages.signed_in
def new(request: HttpRequest, person: Person) -> HttpResponse:
    access.require(access.may_start(person), "a schedule needs the requester or operator role")
    if request.method == "POST":
        posted = request.POST.dict()
        schedule = editing.create(
            person=person, agent=posted.get("agent", ""), settings=_settings(posted)
        )
        messages.success(request, "Created the schedule")
        return pages.go(request, reverse("schedule", args=[schedule.pk]))
    context = {
        "agents": agents.offered().filter(error=""),
        "chosen": request.GET.get("agent"),
        "zones": cron.time_zones().values(),
        "overlaps": _OVERLAPS,
    }
    return pages.show(request, person, "schedules/new.html", context)


def _settings(posted: dict[str, str]) -> editing.Settings:
    overlap = posted.get("overlap", Overlap.SKIP.value)
    if overlap not in _OVERLAPS:
        raise Invalid.at({"overlap": f"Choose from: {', '.join(_OVERLAPS)}."})
    context = _json("context", posted.get("context", "").strip() or "{}")
    if not isinstance(context, dict):
        raise Invalid.at({"context": "This must be a JSON object."})
    return {
        "name": posted.get("name", ""),
        "expression": posted.get("schedule", ""),
        "time_zone": posted.get("timezone", "UTC"),
        "overlap": overlap,
        "input": _input(posted),
        "context": context,
    }


def _input(posted: dict[str, str]) -> Json:
    text = posted.get("input", "").replace("\r\n", "\n")
    if posted.get("kind") == "json":
        return _json("input", text)
    if not agents.get_agent(posted.get("agent", "")).takes_messages:
        raise Invalid("This agent takes no messages. Choose JSON, and write its input.")
    if not text.strip():
        raise Invalid("Write a message for the agent.")
    return {"messages": [{"role": "user", "content": text}]}


def _json(field: str, text: str) -> Json:
    try:
        return values.parse(text)
    except Invalid as error:
        raise Invalid.at({field: error.message}) from None


@require_POST
@pages.signed_in
def switch(request: HttpRequest, person: Person, schedule_id: UUID, enabled: bool) -> HttpResponse:
    editing.change(person=person, schedule_id=schedule_id, settings={}, enabled=enabled)
    messages.success(request, "Resumed the schedule" if enabled else "Paused the schedule")
    return pages.go(request, reverse("schedule", args=[schedule_id]))


@require_http_methods(["GET", "POST"])
@pages.signed_in
def delete(request: HttpRequest, person: Person, schedule_id: UUID) -> HttpResponse:
    if request.method == "POST":
        editing.delete(person=person, schedule_id=schedule_id)
        messages.success(request, "Deleted the schedule")
        return pages.go(request, reverse("schedules"))
    schedule = schedule_list.get_schedule(person, schedule_id)
    editing.require_control(person, schedule)
    return pages.show(request, person, "schedules/delete.html", {"schedule": schedule})
