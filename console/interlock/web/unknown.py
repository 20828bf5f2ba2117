"""The unknown outcomes, for an operator to settle many at once."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_http_methods

from interlock import access
from interlock.actions.reviews import decide_each
from interlock.models import Person, Review
from interlock.protocol.decisions import SETTLEMENTS
from interlock.protocol.errors import Invalid, Refusal
from interlock.queries import agents, paging, reviews
from interlock.web import pages


@require_http_methods(["GET", "POST"])
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    access.require(access.may_undo(person), "settling unknown outcomes needs the operator role")
    context = _settle(request, person) if request.method == "POST" else {}
    filters, cursor = pages.filters_in(request.GET.dict(), "agent"), request.GET.get("cursor")
    page = paging.page(reviews.unsettled(person, **filters), cursor=cursor, limit=pages.PAGE_SIZE)
    context |= {
        "reviews": page.items,
        "agents": agents.offered(),
        "filters": filters,
        "pager": pages.pager(filters, cursor, page.next_cursor),
    }
    return pages.show(request, person, "undoing/unknown.html", context)


def _settle(request: HttpRequest, person: Person) -> dict[str, object]:
    chosen = pages.ids_in({"review": ",".join(request.POST.getlist("review"))}, "review")
    body = {"type": request.POST.get("type"), "message": request.POST.get("message", "")}
    if body["type"] not in SETTLEMENTS:
        raise Invalid("Choose what became of the calls.")
    outcomes = decide_each(person=person, review_ids=chosen, body=body).values()
    refusals = [each.message for each in outcomes if isinstance(each, Refusal)]
    return {
        "settled": [each for each in outcomes if isinstance(each, Review)],
        "refusals": refusals if chosen else ["Nothing was selected."],
        "draft": "" if chosen else body["message"],
    }
