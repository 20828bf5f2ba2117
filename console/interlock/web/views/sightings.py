"""A page says that a card is on screen."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from interlock.governance.reviews import review_list
from interlock.models import Person
from interlock.web import pages
from interlock.web.presenters import shown_cards


@require_POST
@pages.signed_in
def report(request: HttpRequest, person: Person, review_id: UUID) -> HttpResponse:
    review = review_list.get_review(person, review_id)
    shown_cards.hand_back(person, review, request.POST.get("stamp", ""))
    return HttpResponse(status=204)
