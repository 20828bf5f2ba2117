"""The reviewer's queue, and deciding a card."""

from collections.abc import Mapping
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST, require_safe

from interlock import access
from interlock.actions import reviews as actions
from interlock.models import Person, Review
from interlock.protocol import values
from interlock.protocol.errors import Conflict, Invalid
from interlock.protocol.states import ReviewKind, Role
from interlock.queries import agents, paging, reviews
from interlock.web import pages
from interlock.web.cards import Card

_FILTERS = ("agent", "tool", "kind")


def live(person: Person, params: Mapping[str, str]) -> pages.Live:
    filters = pages.filters_in(params, *_FILTERS)
    cursor = params.get("cursor")
    query = urlencode(pages.filters_in(params, *_FILTERS, "cursor"))

    def queue_and_rows() -> tuple[paging.Page[Review], str]:
        page = paging.page(reviews.inbox(person, **filters), cursor=cursor, limit=pages.PAGE_SIZE)
        may_review = access.holds(person, Role.REVIEWER)
        context = {"queue": page.items, "queue_query": query, "may_review": may_review}
        return page, render_to_string("inbox/rows.html", context)

    queue, rows = pages.once(("queue", query), queue_and_rows)
    shown = pages.id_in(params, "review") or next((review.pk for review in queue.items), None)
    context = {
        "queue": queue.items,
        "rows": mark_safe(rows.replace(f'data-opens-review="{shown}"', 'aria-current="true"')),
        "card": shown and Card(person, reviews.get_review(person, shown)),
        "filters": filters,
        "back": f"{reverse('inbox')}?{urlencode(filters)}".rstrip("?"),
        "pager": pages.pager(filters, cursor, queue.next_cursor),
    }
    return pages.Live("inbox/live.html", context, [shown] if shown else [])


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person) -> HttpResponse:
    if not access.has_inbox(person) and "review" not in request.GET:
        return redirect("audit")
    params = request.GET.dict()
    context = live(person, params).context | {"agents": agents.offered(), "kinds": list(ReviewKind)}
    return pages.show(
        request, person, "inbox/page.html", context, socket=params | {"page": "inbox"}
    )


@require_POST
@pages.signed_in
def decide(request: HttpRequest, person: Person, review_id: UUID) -> HttpResponse:
    draft = request.POST.dict()
    back = draft.get("back", "")
    back = back if back == "/" or back.startswith("/?") else ""
    version = draft.get("version", "1")
    refusal = None
    try:
        body = Card(person, reviews.get_review(person, review_id), draft).decision()
        if not version.isdecimal():
            raise Invalid("This form is damaged. Reload the page.")
        review = actions.decide(person=person, review_id=review_id, body=body, version=int(version))
    except (Conflict, Invalid) as error:
        if not pages.is_htmx(request):
            raise
        refusal = error
    else:
        if back:
            subject = values.storable(review.tool or f"the {review.kind} of {review.run.agent}")
            said = f"{review.verdict.capitalize()}: {subject}"
            if review.is_pending:
                said = f"Your vote on {subject} is counted. It needs more."
            elif review.closed_by != person.username:
                said += f", by {review.closed_by}"
            messages.success(request, said)
        if back or not pages.is_htmx(request):
            return pages.go(request, back or reverse("run", args=[review.run_id]))
    card = Card(person, reviews.get_review(person, review_id), draft if refusal else {}, refusal)
    status = refusal.status if refusal else 200
    response = render(request, "cards/card.html", {"card": card, "back": back}, status=status)
    response["Interlock-Card"] = str(review_id)
    return response


@require_POST
@pages.signed_in
def preview(request: HttpRequest, person: Person, review_id: UUID) -> HttpResponse:
    """The diff of an edit that is being typed. It changes nothing."""
    card = Card(person, reviews.get_review(person, review_id), request.POST.dict())
    return render(request, "cards/preview.html", {"card": card})
