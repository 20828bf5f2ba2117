"""A delivery's life after it is written: claimed, sent or put off, retried, and forgotten."""

import random
import uuid
from collections.abc import Mapping, Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from interlock import live
from interlock.audit import trail
from interlock.database.sweeps import Sweep
from interlock.models import Delivery, Person, Subscription
from interlock.models.deliveries import FAILED, FAILING, PENDING, Endpoint
from interlock.notifications import delivery_list, endpoints
from interlock.protocol.errors import Conflict
from interlock.protocol.notices import DeliveryStatus, Destination, Failure, Target
from interlock.protocol.states import Owner

# Twice the longest try. After this, the worker is taken to be dead.
_CLAIM = timedelta(seconds=60)
# The wait after each failed try. They add up to just under a day.
_WAITS = [timedelta(seconds=n) for n in (5, 30, 120, 600, 1800, 3600, 7200, 14400, 28800, 28800)]
# Each wait is off by up to this share, so that what failed together is not tried again together.
_JITTER = 0.2
# Enough to find one that no other worker is claiming.
_CANDIDATES = 32
# The most that one transaction puts off.
_BATCH = 500
_GONE = "Nothing more is sent there until you retry."
_UNCLAIMED = timedelta(days=1)
_KEPT = {DeliveryStatus.SENT: 7, DeliveryStatus.SKIPPED: 7, DeliveryStatus.FAILED: 30}

_claims: Sweep[uuid.UUID] = Sweep("Claiming notification")


def claim(destination: Destination, agents: Sequence[str], target: Target) -> Delivery | None:
    """The next one that is due, if its address may be sent to now."""
    due = Delivery.objects.filter(
        PENDING,
        destination=destination.name,
        channel=destination.channel,
        agent__in=agents,
        due_at__lte=Now(),
    )
    due = due.exclude(pk__in=_claims.resting()).order_by("due_at", "created_at")
    for pk in due.values_list("pk", flat=True)[:_CANDIDATES]:
        with _claims.row(pk), transaction.atomic():
            delivery = due.select_for_update(skip_locked=True).filter(pk=pk).first()
            if delivery is None:
                continue
            endpoint = endpoints.lock(target)
            if endpoint.is_gone or endpoints.is_held(endpoint):
                _hold_back(due, endpoint)
                return None
            if target.gap_seconds and not endpoints.is_free(endpoint):
                return None
            delivery.claim, delivery.tries = uuid.uuid4(), delivery.tries + 1
            delivery.endpoint = endpoint.key
            Delivery.objects.filter(pk=pk).update(
                claim=delivery.claim,
                tries=delivery.tries,
                endpoint=endpoint.key,
                due_at=Now() + _CLAIM,
            )
            return delivery
    return None


def _hold_back(due: QuerySet[Delivery], endpoint: Endpoint) -> None:
    """Uses up no try. The rows say why they wait, and an admin can retry them."""
    free = due.select_for_update(skip_locked=True).values_list("pk", flat=True)
    rows = Delivery.objects.filter(pk__in=list(free[:_BATCH]))
    rows.update(endpoint=endpoint.key, claim=None)
    if endpoint.is_gone:
        _finish(rows, DeliveryStatus.FAILED, f"{endpoint.reason} {_GONE}")
    else:
        reason = f"{endpoint.reason} Everything for it is put off."
        rows.update(error=reason, due_at=endpoint.held_until)
    live.everything_changed()


@transaction.atomic
def record_try(delivery: Delivery, target: Target, failure: Failure | None) -> None:
    if failure is None:
        _finish(_held(delivery), DeliveryStatus.SENT, "")
    elif failure.is_gone:
        _finish(_held(delivery), DeliveryStatus.FAILED, f"{failure.reason} {_GONE}")
    elif delivery.tries >= (failure.most_tries or len(_WAITS) + 1):
        _finish(_held(delivery), DeliveryStatus.FAILED, failure.reason)
    else:
        wait = _WAITS[delivery.tries - 1] * random.uniform(1 - _JITTER, 1 + _JITTER)
        wait = max(wait, timedelta(seconds=failure.hold_seconds))
        _held(delivery).update(claim=None, error=failure.reason, due_at=Now() + wait)
    endpoints.record_try(delivery.endpoint, target, failure)
    if failure or delivery.error:
        live.everything_changed()


def skip(delivery: Delivery, reason: str) -> None:
    _finish(_held(delivery), DeliveryStatus.SKIPPED, reason)
    if delivery.error:
        live.everything_changed()


@transaction.atomic
def retry(*, person: Person, filters: Mapping[str, str]) -> int:
    """Makes them due now. One that had failed for good gets all its tries again."""
    chosen = _choose(person, "notification.retried", filters)
    endpoints.reopen(chosen)
    chosen.filter(FAILED).update(tries=0)
    return chosen.update(status=DeliveryStatus.PENDING, due_at=Now(), finished_at=None)


@transaction.atomic
def dismiss(*, person: Person, filters: Mapping[str, str]) -> int:
    chosen = _choose(person, "notification.dismissed", filters)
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


def _choose(person: Person, action: str, filters: Mapping[str, str]) -> QuerySet[Delivery]:
    # One that is being sent keeps its claim, or two workers would send it at once.
    rows = delivery_list.matching(person, filters).filter(FAILING | FAILED, claim=None)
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
