"""The audit table."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from interlock.models import Person
from interlock.protocol.states import Owner
from interlock.queries import audit, paging
from interlock.web import pages, steps


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    filters = pages.filters_in(request.GET.dict(), "action", "actor", "owner", "run")
    found = audit.list_entries(
        person,
        run=filters.get("run"),
        action=filters.get("action"),
        actor=filters.get("actor"),
        owner=filters.get("owner"),
    )
    cursor = request.GET.get("cursor")
    page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    context = {
        "rows": [(entry, steps.headline(entry), steps.remark(entry)) for entry in page.items],
        "filters": filters,
        "actions": steps.ACTIONS,
        "owners": list(Owner),
        "pager": pages.pager(filters, cursor, page.next_cursor),
    }
    return pages.show(request, person, "audit/index.html", context)


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person, seq: int) -> HttpResponse:
    entry = audit.get_entry(person, seq)
    arguments = ("proposed_args", "approved_args")
    context = {
        "entry": entry,
        "headline": steps.headline(entry),
        "rest": {
            k: v for k, v in entry.detail.items() if k not in arguments and v not in (None, "")
        },
    }
    return pages.show(request, person, "audit/show.html", context)
