"""The blocked threads of agents that run elsewhere, and releasing one."""

from collections.abc import Mapping
from datetime import UTC, datetime
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock.database import paging
from interlock.models import Person
from interlock.protocol.errors import Invalid, Outdated
from interlock.runs import blocks, outside_runs
from interlock.web import pages


def live(person: Person, params: Mapping[str, str]) -> pages.Live:
    filters, cursor = pages.filters_in(params, "agent"), params.get("cursor")
    found = blocks.list_blocked(person, **filters)
    page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    context = {"threads": page.items, "pager": pages.pager(filters, cursor, page.next_cursor)}
    return pages.Live("runs/blocked_live.html", context)


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    params = request.GET.dict() | {"page": "blocked"}
    context = live(person, params).context
    return pages.show(request, person, "runs/blocked.html", context, socket=params)


@require_POST
@pages.signed_in
def release(request: HttpRequest, person: Person, thread_id: UUID) -> HttpResponse:
    try:
        thread = outside_runs.release(person=person, thread_id=thread_id, shown=_shown(request))
    except Outdated as outdated:
        context = {"thread_id": thread_id}
        return pages.show_again(request, person, "runs/not_released.html", context, outdated)
    messages.success(request, f"This thread of {thread.agent} is released.")
    run_id = pages.id_in(request.POST.dict(), "run")
    return pages.go(request, reverse("run", args=[run_id]) if run_id else reverse("blocked"))


def _shown(request: HttpRequest) -> datetime | None:
    if "shown" not in request.POST:
        return None
    try:
        return datetime.fromtimestamp(float(request.POST["shown"]), UTC)
    except (ValueError, OverflowError, OSError):
        raise Invalid("This form is damaged. Reload the page.") from None
