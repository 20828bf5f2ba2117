"""Writes the deliveries that a change calls for, in the transaction of that change."""

from collections.abc import Sequence

from django.db import connection, transaction
from django.db.models import QuerySet

from interlock.accounts import access
from interlock.database import prepared
from interlock.models import Delivery, Person, Review, Run, Subscription
from interlock.policy.rules import matches
from interlock.protocol.notices import Channel, Destination, Event
from interlock.protocol.states import ReviewKind

# An arbitrary key for Postgres's advisory locks.
_PUBLISHING_LOCK = 0x1E7E7107


def review_opened(review: Review) -> None:
    is_unknown = review.kind == ReviewKind.UNKNOWN_OUTCOME
    write(Event.OUTCOME_UNKNOWN if is_unknown else Event.REVIEW_OPENED, review.run, review)


def review_escalated(review: Review) -> None:
    write(Event.REVIEW_ESCALATED, review.run, review)


def review_handed_over(review: Review, *, to: str, by: str) -> None:
    write(Event.REVIEW_HANDED_OVER, review.run, review, handed_to=to, handed_by=by)


@transaction.atomic
def publish(agents: Sequence[str], destinations: Sequence[Destination]) -> None:
    """Replaces these agents' subscriptions, and leaves those of other workers' agents."""
    with connection.cursor() as cursor:
        # Two workers that start together would each miss the other's new rows.
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_PUBLISHING_LOCK])
    Subscription.objects.filter(agent__in=agents).delete()
    Subscription.objects.bulk_create(
        Subscription(
            agent=agent,
            destination=each.name,
            channel=each.channel.value,
            events=each.events,
            groups=each.groups,
            addresses=each.addresses,
        )
        for agent in agents
        for each in destinations
        if matches(each.agents, agent)
    )


@prepared.query
def _subscriptions(agent: str) -> QuerySet[Subscription]:
    return Subscription.objects.filter(agent=agent)


def write(
    event: Event, run: Run, review: Review | None, handed_to: str = "", handed_by: str = ""
) -> None:
    if not connection.in_atomic_block:
        raise RuntimeError("A delivery must commit together with its change.")
    groups = set(review.groups if review else ())
    deliveries = [
        Delivery(
            event=event.value,
            run=run,
            review=review,
            version=review.version if review else 1,
            agent=run.agent,
            destination=each.destination,
            channel=each.channel,
            handed_to=handed_to,
            handed_by=handed_by,
            **recipient,
        )
        for each in _subscriptions(run.agent)
        if event in each.events and (not each.groups or groups.intersection(each.groups))
        for recipient in _recipients(each, review, handed_to)
    ]
    if deliveries:
        Delivery.objects.bulk_create(deliveries)


def _recipients(
    subscription: Subscription, review: Review | None, only: str
) -> list[dict[str, str]]:
    if subscription.channel != Channel.EMAIL:
        return [{}]
    if subscription.addresses:
        return [{"address": address} for address in subscription.addresses]
    people = Person.objects.filter(is_active=True).exclude(email="")
    return [
        {"username": person.username}
        for person in (people.filter(username=only) if only else people)
        if (access.may_decide(person, review) if review else access.may_operate(person))
    ]
