"""Answers a repeated request as it was answered the first time, and does not carry it out again."""

import re
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.db.models.functions import Now
from django.utils.crypto import salted_hmac

from interlock.models import Person, Receipt
from interlock.protocol import values
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json

HEADER = "Idempotency-Key"
_KEPT = timedelta(hours=24)


def once(
    person: Person, key: str, request: Json, act: Callable[[], tuple[int, bytes]], *, atomic: bool
) -> tuple[Receipt, bool]:
    """The receipt, and whether it is an old one. A refusal leaves none, and changes nothing.

    A bulk action is not `atomic`, as each item needs a transaction of its own.
    """
    if not re.fullmatch("[ -~]{1,255}", key):
        raise Invalid.at({HEADER: "Use 1 to 255 printable ASCII characters, such as a UUID."})
    # Keyed, since the request may hold a masked value.
    digest = salted_hmac("interlock.receipts", values.canonical(request), algorithm="sha256")
    known = Receipt.objects.filter(person=person, key=key)
    answer = None if atomic or known.exists() else act()
    with transaction.atomic():
        # Of two requests at once, the second waits here for the first to commit.
        receipt, is_new = known.get_or_create(
            person=person, key=key, defaults={"request_digest": digest.hexdigest()}
        )
        if is_new:
            receipt.status, receipt.body = answer or act()
            receipt.save(update_fields=["status", "body"])
    if receipt.request_digest != digest.hexdigest():
        raise Invalid.at({HEADER: "This key was first used for another request. Use a new key."})
    return receipt, not is_new


def forget_old() -> None:
    Receipt.objects.filter(created_at__lt=Now() - _KEPT).delete()
