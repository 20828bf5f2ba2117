"""What a delivery says, worked out just before it is sent."""

from interlock.accounts import access
from interlock.governance.masks import masked_values
from interlock.models import Delivery, Handover, Person, Review
from interlock.protocol import masks
from interlock.protocol.notices import CLOSINGS, Channel, Destination, Event, Notice, Subject
from interlock.runs import elsewhere


class Needless(Exception):
    """The message says why the delivery is skipped."""


def compose(delivery: Delivery, destination: Destination, console_url: str) -> Notice:
    run, review = delivery.run, delivery.review
    # A program may be keeping count, while a person would only find a closed card.
    is_outdated = review and not review.is_pending and delivery.event not in CLOSINGS
    if is_outdated and destination.channel != Channel.WEBHOOK:
        raise Needless("The review was closed before this was sent.")
    if delivery.handed_to and destination.channel != Channel.WEBHOOK:
        still_theirs = Handover.objects.filter(review=review, holder__username=delivery.handed_to)
        if not still_theirs.exists():
            raise Needless("The card was no longer with this person.")
    call = elsewhere.calls_of([review]).get(review.pk) if review and run.is_outside else None
    return Notice(
        id=delivery.pk.hex,
        event=Event(delivery.event),
        at=delivery.created_at,
        agent=run.agent,
        run_id=str(run.pk),
        thread_id=str(run.thread_id),
        link=console_url + (f"/?review={review.pk}" if review else f"/runs/{run.pk}"),
        review=_subject(review, delivery) if review else None,
        is_outside=run.is_outside,
        server=call.server if call else "",
        address=_address(delivery, destination) if destination.channel == Channel.EMAIL else "",
    )


def _subject(review: Review, delivery: Delivery) -> Subject:
    tool = masked_values.of_thread(delivery.run.thread_id).hide(review.tool)
    is_decision = delivery.event == Event.REVIEW_DECIDED
    edit = review.votes.filter(version=delivery.version, edited=True)
    editor = edit.values_list("person__username", flat=True).first()
    return Subject(
        id=str(review.pk),
        kind=review.kind,
        status=review.status,
        version=delivery.version,
        tool=masks.PLACEHOLDER.sub("masked", tool),
        rules=[terms.rule for terms in review.rules],
        groups=review.groups,
        expires_at=review.expires_at,
        # Without a rule, an edit is no vote.
        edited_by=review.edited_by if is_decision else editor,
        handed_to=delivery.handed_to,
        handed_by=delivery.handed_by,
        decision=review.closing_decision if is_decision else "",
        decided_by=review.closed_by if is_decision else "",
    )


def _address(delivery: Delivery, destination: Destination) -> str:
    if delivery.address in destination.addresses:
        return delivery.address
    if delivery.address or destination.addresses:
        raise Needless("The destination no longer has this recipient.")
    person = Person.objects.filter(username=delivery.username).exclude(email="").first()
    review = delivery.review
    if person is None:
        raise Needless("This person no longer has an address.")
    if not (access.may_decide(person, review) if review else access.may_operate(person)):
        raise Needless("This person may no longer act on it.")
    is_asked = review and delivery.event not in CLOSINGS
    if review and is_asked and review.votes.filter(version=review.version, person=person).exists():
        raise Needless("This person has already approved it.")
    return person.email
