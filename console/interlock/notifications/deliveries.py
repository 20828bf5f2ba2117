"""A delivery's life after it is written: claimed, sent or put off, retried, and forgotten."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from interlock import live
from interlock.audit import trail
from interlock.models import Delivery, Person, Subscription
from interlock.models.deliveries import FAILED, FAILING, PENDING
from interlock.notifications import delivery_list
from interlock.protocol.errors import Conflict
from interlock.protocol.notices import DeliveryStatus, Destination
from interlock.protocol.states import Owner

# Twice the longest try. After this, the worker is taken to be dead.
_CLAIM = timedelta(seconds=60)
# The wait after each failed try. They add up to just under a day.
_WAITS = [timedelta(seconds=n) for n in (5, 30, 120, 600, 1800, 3600, 7200, 14400, 28800, 28800)]
_UNCLAIMED = timedelta(days=1)
_KEPT = {DeliveryStatus.SENT: 7, DeliveryStatus.SKIPPED: 7, DeliveryStatus.FAILED: 30}


@transaction.atomic
def claim(destination: Destination, agents: Sequence[str]) -> Delivery | None:
    due = Delivery.objects.filter(
        PENDING,
        destination=destination.name,
        channel=destination.channel,
        agent__in=agents,
        due_at__lte=Now(),
    )
    delivery = due.select_for_update(skip_locked=True).order_by("due_at").first()
    if delivery:
        delivery.claim, delivery.tries = uuid.uuid4(), delivery.tries + 1
        Delivery.objects.filter(pk=delivery.pk).update(
            claim=delivery.claim, tries=delivery.tries, due_at=Now() + _CLAIM
        )
    return delivery


def record_try(delivery: Delivery, error: str) -> None:
    if not error:
        _finish(_held(delivery), DeliveryStatus.SENT, "")
    elif delivery.tries > len(_WAITS):
        _finish(_held(delivery), DeliveryStatus.FAILED, error)
    else:
        _held(delivery).update(claim=None, error=error, due_at=Now() + _WAITS[delivery.tries - 1])
    if error or delivery.error:
        live.everything_changed()


def skip(delivery: Delivery, reason: str) -> None:
    _finish(_held(delivery), DeliveryStatus.SKIPPED, reason)
    if delivery.error:
        live.everything_changed()


@transaction.atomic
def retry(*, person: Person, filters: Mapping[str, str]) -> int:
    """Makes them due now. One that had failed for good gets all its tries again."""
    # One that is being sent keeps its claim, or two workers would send it at once.
    troubled = delivery_list.matching(person, filters).filter(FAILING | FAILED, claim=None)
    chosen = _choose(troubled, person, "notification.retried", filters)
    chosen.filter(FAILED).update(tries=0)
    return chosen.update(status=DeliveryStatus.PENDING, due_at=Now(), finished_at=None)


@transaction.atomic
def dismiss(*, person: Person, filters: Mapping[str, str]) -> int:
    failed = delivery_list.matching(person, filters).filter(FAILED)
    chosen = _choose(failed, person, "notification.dismissed", filters)
    return chosen.update(status=DeliveryStatus.SKIPPED, finished_at=Now())


def tidy(agents: Sequence[str]) -> None:
    """`agents` are the calling worker's own."""
    subscribed = Subscription.objects.filter(
        agent=OuterRef("agent"), destination=OuterRef("destination"), channel=OuterRef("channel")
    )
    orphans = Delivery.objects.filter(PENDING, ~Exists(subscribed), due_at__lte=Now())
    _finish(orphans, DeliveryStatus.SKIPPED, "The destination was removed.")
    stranded = Delivery.objects.filter(PENDING, ~Q(agent__in=agents), due_at__lt=Now() - _UNCLAIMED)
    _finish(stranded, DeliveryStatus.FAILED, "No worker of this agent has run for a day.")
    for status, days in _KEPT.items():
        Delivery.objects.filter(status=status, finished_at__lt=Now() - timedelta(days)).delete()


def _held(delivery: Delivery) -> QuerySet[Delivery]:
    """Empty once another worker has taken over a claim that lapsed."""
    return Delivery.objects.filter(PENDING, pk=delivery.pk, claim=delivery.claim)


def _finish(rows: QuerySet[Delivery], status: DeliveryStatus, error: str) -> None:
    rows.update(status=status, error=error, claim=None, finished_at=Now())


def _choose(
    rows: QuerySet[Delivery], person: Person, action: str, filters: Mapping[str, str]
) -> QuerySet[Delivery]:
    found = dict(rows.select_for_update().order_by("pk").values_list("pk", "destination"))
    if not found:
        raise Conflict("These notifications have moved on, or are being sent. Reload the page.")
    detail = {
        "count": len(found),
        "destinations": sorted({*found.values()}),
        "filters": {**filters},
    }
    trail.record(action, owner=Owner.HUMAN, actor=person.username, detail=detail)
    live.everything_changed()
    return Delivery.objects.filter(pk__in=list(found))
