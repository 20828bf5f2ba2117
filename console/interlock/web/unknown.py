"""The queue of unknown outcomes."""

from collections.abc import Mapping

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from interlock import access
from interlock.models import Person
from interlock.protocol.states import ReviewKind
from interlock.queries import agents, paging, reviews
from interlock.web import pages


def live(person: Person, params: Mapping[str, str]) -> pages.Live:
    access.require(access.may_operate(person), "settling unknown outcomes needs the operator role")
    filters, cursor = pages.filters_in(params, "agent"), params.get("cursor")
    found = reviews.inbox(person, kind=ReviewKind.UNKNOWN_OUTCOME, **filters)
    page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE)
    pager = pages.pager(filters, cursor, page.next_cursor)
    return pages.Live(
        "unknown/live.html", {"reviews": page.items, "filters": filters, "pager": pager}
    )


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    params = request.GET.dict() | {"page": "unknown"}
    context = live(person, params).context | {"agents": agents.offered()}
    return pages.show(request, person, "unknown/page.html", context, socket=params)
