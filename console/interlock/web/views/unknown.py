"""The queue of unknown outcomes, and those on which an operator has given up."""

from collections.abc import Mapping
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from interlock.accounts import access
from interlock.database import paging
from interlock.governance.reviews import review_list
from interlock.governance.reviews.deciding import settle_effect
from interlock.models import Person
from interlock.protocol.errors import Invalid
from interlock.protocol.states import EffectStatus, ReviewKind
from interlock.runs import agents
from interlock.web import pages

# The parameter that holds the cursor of the second list.
_GIVEN_UP = "given_up"


def _require_operator(person: Person) -> None:
    access.require(access.may_operate(person), "settling unknown outcomes needs the operator role")


def live(person: Person, params: Mapping[str, str]) -> pages.Live:
    _require_operator(person)
    filters, cursor = pages.filters_in(params, "agent"), params.get("cursor")
    found = review_list.inbox(person, kind=ReviewKind.UNKNOWN_OUTCOME, **filters)
    page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE)
    given_up = paging.page(
        review_list.given_up(person, **filters),
        cursor=params.get(_GIVEN_UP),
        limit=pages.PAGE_SIZE,
        newest_first=True,
    )
    given_up_pager = {}
    if params.get(_GIVEN_UP):
        given_up_pager["first"] = f"?{urlencode(filters)}"
    if given_up.next_cursor:
        given_up_pager["next"] = f"?{urlencode(filters | {_GIVEN_UP: given_up.next_cursor})}"
    context = {
        "reviews": page.items,
        "filters": filters,
        "pager": pages.pager(filters, cursor, page.next_cursor),
        "given_up": given_up.items,
        "given_up_pager": given_up_pager,
    }
    return pages.Live("unknown/live.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    if request.method == "POST":
        return _settle(request, person)
    params = request.GET.dict() | {"page": "unknown"}
    context = live(person, params).context | {"agents": agents.with_services()}
    return pages.show(request, person, "unknown/page.html", context, socket=params)


def _settle(request: HttpRequest, person: Person) -> HttpResponse:
    _require_operator(person)
    form = request.POST.dict()
    effect_id, tries = pages.id_in(form, "effect"), form.get("tries", "")
    if effect_id is None or not tries.isdecimal():
        raise Invalid("This form is damaged. Reload the page.")
    body = {"type": form.get("type"), "message": form.get("message", "").replace("\r\n", "\n")}
    effect = settle_effect(person=person, effect_id=effect_id, body=body, tries=int(tries[:9]))
    done = "done" if effect.status == EffectStatus.SUCCEEDED else "not done"
    messages.success(request, f"Recorded as {done}: {effect.tool}")
    return pages.go(request, reverse("unknown"))
