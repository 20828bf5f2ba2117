"""The list of grants, and revoking one."""

from collections.abc import Mapping
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock.database import paging
from interlock.governance.grants import grant_list, granting
from interlock.models import Person
from interlock.protocol import values
from interlock.runs import agents
from interlock.web import pages
from interlock.web.presenters import grants


def live(person: Person, params: Mapping[str, str]) -> pages.Live:
    filters, cursor = pages.filters_in(params, "show", "agent"), params.get("cursor")
    found = grant_list.list_grants(person, active=filters.get("show") != "all")
    if agent := filters.get("agent"):
        found = found.filter(run__agent=values.storable(agent))
    page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    context = {
        "rows": grants.rows(person, page.items),
        "filters": filters,
        "pager": pages.pager(filters, cursor, page.next_cursor),
    }
    return pages.Live("grants/live.html", context)


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    params = request.GET.dict() | {"page": "grants"}
    context = live(person, params).context | {"agents": agents.with_services()}
    return pages.show(request, person, "grants/page.html", context, socket=params)


@require_POST
@pages.signed_in
def revoke(request: HttpRequest, person: Person, grant_id: UUID) -> HttpResponse:
    granting.revoke(person=person, grant_id=grant_id)
    # The socket shows the change, so a draft elsewhere on the page stays.
    if pages.is_htmx(request):
        return HttpResponse(status=204)
    return pages.go(request, reverse("grants"))
