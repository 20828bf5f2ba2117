"""Schedules: their list, each one's firings, and the forms that make and change one."""

import itertools
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from interlock.accounts import access
from interlock.database import paging
from interlock.models import Person, Schedule
from interlock.protocol import attachments, cron
from interlock.protocol.errors import NotFound
from interlock.runs import agents
from interlock.runs.schedules import editing, schedule_list
from interlock.web import pages
from interlock.web.presenters import schedule_forms

_TIMES_SHOWN = 3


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
    input = attachments.without_content(schedule_list.shown_input(schedule))
    context = {
        "schedule": schedule,
        "input": input,
        "message": schedule_forms.lone_message(input),
        "later": _later_times(schedule),
        "overlap": schedule_forms.OVERLAPS[schedule.overlap],
        "firings": page.items,
        "pager": pages.pager({}, cursor, page.next_cursor),
        "may_change": access.may_change_schedule(person, schedule),
        "may_pause": access.may_pause_schedule(person, schedule),
        "may_resume": access.may_resume_schedule(person, schedule),
    }
    return pages.Live("schedules/live.html", context)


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
        agent = agents.get_hosted(posted.get("agent", ""))
        with schedule_forms.labelled_refusals():
            settings = schedule_forms.read(posted, agent, is_new=True)
            schedule = editing.create(person=person, agent=agent.name, settings=settings)
        messages.success(request, "Created the schedule")
        return pages.go(request, reverse("schedule", args=[schedule.pk]))
    context = {
        "agents": agents.offered().filter(error="").only("name"),
        "chosen": request.GET.get("agent"),
    }
    return _form(request, person, context)


@require_http_methods(["GET", "POST"])
@pages.signed_in
def edit(request: HttpRequest, person: Person, schedule_id: UUID) -> HttpResponse:
    schedule = schedule_list.get_schedule(person, schedule_id)
    editing.require_author(person, schedule)
    if request.method == "POST":
        posted = request.POST.dict()
        with schedule_forms.labelled_refusals():
            settings = schedule_forms.read(posted, agents.get_agent(schedule.agent), is_new=False)
            editing.change(
                person=person, schedule_id=schedule_id, settings=settings, shown=posted.get("shown")
            )
        messages.success(request, "Saved the schedule")
        return pages.go(request, reverse("schedule", args=[schedule_id]))
    context = {
        "schedule": schedule,
        "shown": editing.digest_of(schedule),
        "input": schedule_forms.typed_input(schedule),
    }
    return _form(request, person, context)


def _form(request: HttpRequest, person: Person, context: dict[str, Any]) -> HttpResponse:
    choices = {"zones": cron.time_zones().values(), "overlaps": schedule_forms.OVERLAPS}
    return pages.show(request, person, "schedules/form.html", context | choices)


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
