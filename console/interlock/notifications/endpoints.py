"""What all workers know of an address: whose turn it is, and whether it has asked for a rest."""

from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Greatest, Now
from django.utils.crypto import salted_hmac

from interlock.models.deliveries import PENDING, Delivery, Endpoint
from interlock.protocol.notices import Failure, Target


def lock(target: Target) -> Endpoint:
    """Always after the deliveries that the transaction waits for."""
    # Keyed, so that a copy of the database is no help in guessing a password in a URL.
    key = salted_hmac("endpoint", target.digest, algorithm="sha256").hexdigest()
    return Endpoint.objects.select_for_update().get_or_create(key=key)[0]


def is_held(endpoint: Endpoint) -> bool:
    return Endpoint.objects.filter(key=endpoint.key, held_until__gt=Now()).exists()


def is_free(endpoint: Endpoint) -> bool:
    """For an address with a rate. The gap runs from the end of one try to the start of the next."""
    early = Endpoint.objects.filter(key=endpoint.key, next_at__gt=Now())
    sending = Delivery.objects.filter(
        PENDING, endpoint=endpoint.key, claim__isnull=False, due_at__gt=Now()
    )
    return not (early.exists() or sending.exists())


def record_try(key: str, target: Target, failure: Failure | None) -> None:
    row = Endpoint.objects.filter(key=key)
    if target.gap_seconds:
        row.update(next_at=Now() + timedelta(seconds=target.gap_seconds))
    if failure and failure.is_gone:
        row.update(is_gone=True, reason=failure.reason)
    elif failure and failure.hold_seconds:
        until = Now() + timedelta(seconds=failure.hold_seconds)
        row.update(held_until=Greatest("held_until", until), reason=failure.reason)


def reopen(deliveries: QuerySet[Delivery]) -> None:
    """An admin's retry overrules what the addresses have said, but not their rate."""
    rows = Endpoint.objects.filter(key__in=deliveries.values("endpoint"))
    # In one order, since two admins may do this at once.
    keys = list(rows.select_for_update().order_by("key").values_list("key", flat=True))
    Endpoint.objects.filter(key__in=keys).update(is_gone=False, held_until=Now(), reason="")
