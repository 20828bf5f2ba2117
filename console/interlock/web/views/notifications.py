"""The admins' view of deliveries."""

from collections.abc import Mapping
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock.database import paging
from interlock.models import Person
from interlock.notifications import deliveries, delivery_list
from interlock.notifications.feeds import feed_list
from interlock.protocol.notices import Event
from interlock.web import pages

_FILTERS = ("state", "destination", "event")


def live(person: Person, params: Mapping[str, str]) -> pages.Live:
    filters, cursor = pages.filters_in(params, *_FILTERS), params.get("cursor")
    found = delivery_list.matching(person, filters)
    page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    context = {
        "deliveries": page.items,
        "troubled": found.filter(delivery_list.STATES["trouble"]).count(),
        "destinations": delivery_list.destinations(),
        "lags": feed_list.lags(person),
        "filters": filters,
        "query": urlencode(filters),
        "pager": pages.pager(filters, cursor, page.next_cursor),
    }
    # A cursor that moves sends no hint.
    return pages.Live("notifications/live.html", context, ticks=bool(context["lags"]))


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    params = request.GET.dict() | {"page": "notifications"}
    context = live(person, params).context | {
        "states": list(delivery_list.STATES),
        "events": [event.value for event in Event],
        "without_address": delivery_list.without_address(),
    }
    return pages.show(request, person, "notifications/page.html", context, socket=params)


@require_POST
@pages.signed_in
def retry(request: HttpRequest, person: Person) -> HttpResponse:
    return _back(request, "Retrying", deliveries.retry(person=person, filters=_chosen(request)))


@require_POST
@pages.signed_in
def dismiss(request: HttpRequest, person: Person) -> HttpResponse:
    return _back(request, "Dismissed", deliveries.dismiss(person=person, filters=_chosen(request)))


def _chosen(request: HttpRequest) -> dict[str, str]:
    """One delivery, or all that the page's filters show."""
    one = pages.id_in(request.POST.dict(), "id")
    return {"id": str(one)} if one else pages.filters_in(request.GET.dict(), *_FILTERS)


def _back(request: HttpRequest, done: str, count: int) -> HttpResponse:
    messages.success(request, f"{done} {count} notification{'s' * (count > 1)}")
    query = urlencode(pages.filters_in(request.GET.dict(), *_FILTERS))
    return pages.go(request, f"{reverse('notifications')}?{query}".rstrip("?"))
