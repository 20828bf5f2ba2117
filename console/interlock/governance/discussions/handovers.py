"""Handing a card to a colleague. It says who is looking after the card, and bars nobody else."""

from uuid import UUID

from django.db import transaction
from django.db.models.functions import Lower

from interlock import live
from interlock.accounts import access
from interlock.audit import trail
from interlock.governance.reviews import review_list
from interlock.models import Handover, Person, Review
from interlock.notifications import outbox
from interlock.protocol import values
from interlock.protocol.errors import Conflict, Invalid
from interlock.protocol.states import Owner
from interlock.runs.transitions import lock_run

_NEEDS = "handing a card over needs the reviewer or operator role"


def stored(review: Review) -> Handover | None:
    """Of a pending card. It makes no query for a row of `review_list`."""
    return getattr(review, "handover", None) if review.is_pending else None


def holder_name(review: Review) -> str:
    """Empty also once its holder may no longer decide it."""
    found = stored(review)
    return found.holder.username if found and access.may_decide(found.holder, review) else ""


def candidates(person: Person, review_id: UUID) -> list[Person]:
    """Those to whom it can be handed, by name."""
    review = review_list.get_review(person, review_id)
    access.require(access.may_hand_over(person, review), _NEEDS)
    if not review.is_pending:
        return []
    voted = review.votes.filter(version=review.version).values("person")
    people = Person.objects.filter(is_active=True).exclude(pk__in=voted)
    return [each for each in people.order_by(Lower("username")) if access.may_decide(each, review)]


@transaction.atomic
def hand_over(*, person: Person, review_id: UUID, to: str, seen: str | None = None) -> Review:
    """An empty `to` gives it back to everybody. A repeat changes nothing.

    `seen` is the holder that the person saw, so that of two who take a card at once, one is told.
    """
    run = lock_run(review_list.get_review(person, review_id).run_id)
    review = review_list.get_review(person, review_id)
    access.require(access.may_hand_over(person, review), _NEEDS)
    if not review.is_pending:
        raise Conflict(f"This review was already {review.outcome_words}.")
    holder = _colleague(review, to) if to else None
    earlier = stored(review)
    if holder == (earlier and earlier.holder):
        return review
    if seen is not None and seen != (current := holder_name(review)):
        now = f"is now with {current}" if current else "has been given back"
        raise Conflict(f"This card {now}, so nothing was changed.")

    Handover.objects.filter(review=review).delete()
    if holder:
        Handover.objects.create(review=review, holder=holder, handed_by=person.username)
    if holder and holder != person:
        outbox.review_handed_over(review, to=holder.username, by=person.username)
    detail = {
        "review_id": review.pk,
        "kind": review.kind,
        "call": review.call_key,
        "person": holder and holder.username,
        "from": earlier and earlier.holder.username,
    }
    action = "review.taken" if holder == person else "review.handed_over"
    trail.record(
        action if holder else "review.given_back",
        owner=Owner.HUMAN,
        actor=person.username,
        run=run,
        tool=review.tool,
        detail=detail,
    )
    live.run_changed(run.pk, inbox=True)
    return review_list.get_review(person, review_id)


def end_after_vote(person: Person, review: Review) -> None:
    """The holder has done their part, and the card waits for others."""
    Handover.objects.filter(review=review, holder=person).delete()


def _colleague(review: Review, name: str) -> Person:
    found = Person.objects.filter(username__iexact=values.storable(name), is_active=True).first()
    if found is None:
        raise Invalid.at({"to": "No active account has this name."})
    if why := access.why_barred(found, review):
        raise Invalid.at({"to": f"{found.username} may not decide this card: {why}."})
    if review.votes.filter(version=review.version, person=found).exists():
        raise Invalid.at({"to": f"{found.username} has already voted on this card."})
    return found
