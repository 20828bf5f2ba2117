"""Commenting on a card, and handing it over."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock.governance.discussions import comments, handovers
from interlock.models import Person
from interlock.protocol.errors import Invalid
from interlock.web import pages


@require_POST
@pages.signed_in
def comment(request: HttpRequest, person: Person, review_id: UUID) -> HttpResponse:
    comments.add(person=person, review_id=review_id, text=request.POST.get("text"))
    return _done(request, review_id)


@require_safe
@pages.signed_in
def colleagues(request: HttpRequest, person: Person, review_id: UUID) -> HttpResponse:
    """Loaded when its form is opened, so that it is current and no push has to carry it."""
    others = [each for each in handovers.candidates(person, review_id) if each != person]
    return render(request, "discussions/colleagues.html", {"people": others, "id": review_id})


@require_POST
@pages.signed_in
def hand_over(request: HttpRequest, person: Person, review_id: UUID) -> HttpResponse:
    form = request.POST.dict()
    # A pushed form is shared by many people, so it cannot name the one who takes the card.
    to = {"take": person.username, "give_back": ""}.get(form.get("type", ""), form.get("to"))
    if not to and form.get("type") != "give_back":
        raise Invalid("Choose a colleague first.")
    handovers.hand_over(person=person, review_id=review_id, to=to or "", seen=form.get("seen"))
    return _done(request, review_id)


def _done(request: HttpRequest, review_id: UUID) -> HttpResponse:
    # The socket shows the change, so the card's drafts and its place stay.
    if pages.is_htmx(request):
        return HttpResponse(status=204)
    return pages.go(request, f"{reverse('inbox')}?review={review_id}")
