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
from django.utils.text import capfirst
from django.views.decorators.http import require_POST, require_safe
from django.views.decorators.vary import vary_on_headers

from interlock.accounts import access
from interlock.database import paging
from interlock.governance.discussions import comments
from interlock.governance.reviews import deciding, review_list
from interlock.models import Grant, Person, Review
from interlock.protocol import values
from interlock.protocol.decisions import DecisionType
from interlock.protocol.errors import Conflict, Invalid
from interlock.protocol.states import ReviewKind, Role
from interlock.protocol.values import Json
from interlock.runs import agents
from interlock.web import pages
from interlock.web.presenters import grants, shown_cards
from interlock.web.presenters.cards import Card

_FILTERS = ("agent", "tool", "kind", "show")
# The forms whose decision is an approval, with something beside it.
_APPROVING = (grants.FORM, "noted")
_LONGEST_VERSION = 9


def live(person: Person, params: Mapping[str, str]) -> pages.Live:
    filters = pages.filters_in(params, *_FILTERS)
    cursor = params.get("cursor")
    query = urlencode(pages.filters_in(params, *_FILTERS, "cursor"))

    def queue_and_rows() -> tuple[paging.Page[Review], str]:
        page = paging.page(
            review_list.inbox(person, **filters), cursor=cursor, limit=pages.PAGE_SIZE
        )
        may_review = access.holds(person, Role.REVIEWER)
        context = {"queue": page.items, "queue_query": query, "may_review": may_review}
        return page, render_to_string("inbox/rows.html", context)

    queue, rows = pages.once(("queue", query), queue_and_rows)
    shown = pages.id_in(params, "review") or next((review.pk for review in queue.items), None)
    context = {
        "queue": queue.items,
        "rows": mark_safe(rows.replace(f'data-opens-review="{shown}"', 'aria-current="true"')),
        "card": shown and Card(person, review_list.get_review(person, shown)),
        "filters": filters,
        "back": _address(params, after=shown),
        "pager": pages.pager(filters, cursor, queue.next_cursor),
    }
    return pages.Live("inbox/live.html", context, [shown] if shown else [])


def _address(params: Mapping[str, str], **more: object) -> str:
    """Of the inbox, with the same filters and page."""
    query = pages.filters_in(params, *_FILTERS, "cursor") | {k: v for k, v in more.items() if v}
    return f"{reverse('inbox')}?{urlencode(query)}".rstrip("?")


def _address_after(person: Person, params: Mapping[str, str], left: Review) -> str:
    """Of the card that follows `left` in the queue. After the last one comes the first."""
    filters = pages.filters_in(params, *_FILTERS)
    waiting = review_list.inbox(person, **filters).defer("args", "value", "schema", "raised")
    page = paging.page(waiting, cursor=params.get("cursor"), limit=pages.PAGE_SIZE)
    for review in page.items:
        if (review.created_at, review.pk) > (left.created_at, left.pk):
            return _address(params, review=review.pk)
    return _address(filters | {"cursor": page.next_cursor or ""})


@require_safe
@vary_on_headers("HX-Request")
@pages.signed_in
def show(request: HttpRequest, person: Person) -> HttpResponse:
    if not access.has_inbox(person) and "review" not in request.GET:
        return redirect("decisions")
    params = request.GET.dict()
    if after := pages.id_in(params, "after"):
        return redirect(_address_after(person, params, review_list.get_review(person, after)))
    context, socket = live(person, params).context, params | {"page": "inbox"}
    if pages.is_htmx(request):
        context |= {"socket_query": urlencode(socket), **pages.starting(person)}
        return render(request, "inbox/moved.html", context)
    context |= {"agents": agents.with_services(), "kinds": list(ReviewKind)}
    return pages.show(request, person, "inbox/page.html", context, socket=socket)


@require_POST
@pages.signed_in
def decide(request: HttpRequest, person: Person, review_id: UUID) -> HttpResponse:
    draft = request.POST.dict()
    back = draft.get("back", "")
    back = back if back == "/" or back.startswith("/?") else ""
    refusal = None
    try:
        review = _decided(person, review_id, draft)
    except (Conflict, Invalid) as error:
        if not pages.is_htmx(request):
            raise
        refusal = error
    else:
        if back:
            messages.success(request, _receipt(person, review, draft))
        if back or not pages.is_htmx(request):
            return pages.go(request, back or reverse("run", args=[review.run_id]))
    card = Card(
        person, review_list.get_review(person, review_id), draft if refusal else {}, refusal
    )
    status = refusal.status if refusal else 200
    response = render(request, "cards/card.html", {"card": card, "back": back}, status=status)
    response["Interlock-Card"] = str(review_id)
    return response


def _decided(person: Person, review_id: UUID, draft: Mapping[str, str]) -> Review:
    """Carries out a card's form. The same form from the same person again is no conflict."""
    with_grant = draft.get("type") == grants.FORM
    if draft.get("type") in _APPROVING:
        draft = {**draft, "type": DecisionType.APPROVE.value}
    card = Card(person, review_list.get_review(person, review_id), draft)
    if card.review.is_erased:
        raise Conflict("This card was closed, and its thread has been erased since.")
    version = draft.get("version", "1")
    if not version.isdecimal() or len(version) > _LONGEST_VERSION:
        raise Invalid("This form is damaged. Reload the page.")
    if draft.get("runs_again") and card.review.is_pending and card.run_is_over:
        raise Conflict("The run has ended meanwhile, so the call would not run again.")
    if stamp := draft.get("stamp"):
        shown_cards.hand_back(person, card.review, stamp, with_decision=True)
    body = card.decision() | {"note": draft.get("note")}
    if with_grant:
        body["grant"] = grants.asked_for(card.review, draft)
    try:
        return deciding.decide(person=person, review_id=review_id, body=body, version=int(version))
    except Conflict:
        card = Card(person, review_list.get_review(person, review_id), draft)
        if card.repeats_own_decision() and _has_the_rest(person, card.review, body):
            return card.review
        raise


def _has_the_rest(person: Person, review: Review, body: dict[str, Json]) -> bool:
    """Whether the person's earlier decision came with this one's note and grant."""
    note, asked = comments.checked("note", body["note"]), body.get("grant")
    if note and not comments.has_noted(person, review, note):
        return False
    return not asked or Grant.objects.filter(review=review, pinned=asked["pinned"]).exists()


def _receipt(person: Person, review: Review, form: Mapping[str, str]) -> str:
    """What a person is told of their decision once its card has gone."""
    subject = values.storable(review.tool or f"the {review.kind} of {review.run.agent}")
    if review.is_pending:
        return f"Your vote on {subject} is counted. It needs more."
    if review.closed_by != person.username or review.editors not in ([], [person.username]):
        return f"{capfirst(review.outcome_words)}: {subject}"
    said = f"{review.verdict.capitalize()}: {subject}"
    if form.get("type") == grants.FORM:
        return f"{said}, with a grant for the rest of its run."
    if review.decision_type == DecisionType.DID_NOT_HAPPEN and review.run.has_ended:
        return f"{said}. Its run has ended, so nothing runs."
    return said


@require_POST
@pages.signed_in
def preview(request: HttpRequest, person: Person, review_id: UUID) -> HttpResponse:
    """The diff of an edit that is being typed. It changes nothing."""
    card = Card(person, review_list.get_review(person, review_id), request.POST.dict())
    return render(request, "cards/preview.html", {"card": card})
