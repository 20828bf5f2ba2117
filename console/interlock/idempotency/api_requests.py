"""Answers a repeated request as it was answered the first time, and does not carry it out again."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.crypto import salted_hmac

from interlock.models import Person, Receipt
from interlock.models.receipts import BulkResult, SentForm
from interlock.protocol import values
from interlock.protocol.errors import Conflict, Invalid
from interlock.protocol.values import Json

HEADER = "Idempotency-Key"
_KEPT = timedelta(hours=24)
# A bulk action that has no answer after this long has died. What it did cannot be done twice.
_ABANDONED = timedelta(minutes=2)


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
    fields = {"request_digest": digest.hexdigest()}
    with transaction.atomic() if atomic else nullcontext():
        # Of two atomic requests at once, the second waits here for the first to commit.
        receipt, is_new = Receipt.objects.get_or_create(person=person, key=key, defaults=fields)
        if receipt.request_digest != digest.hexdigest():
            raise Invalid.at(
                {HEADER: "This key was first used for another request. Use a new key."}
            )
        if receipt.status:
            return receipt, True
        if not is_new and receipt.created_at > timezone.now() - _ABANDONED:
            raise Conflict("A request with this key is still being carried out. Try again shortly.")
        receipt.status, receipt.body = act()
        receipt.save(update_fields=["status", "body"])
    return receipt, False


def erase_answers(ids: list[UUID]) -> None:
    """Those that name one of these ids. A repeat of such a request is still not carried out."""
    said = "This request has been carried out, and its thread has since been erased."
    gone = values.canonical({"detail": said, "fields": {}}).encode()
    names_one = (
        "EXISTS (SELECT FROM regexp_matches({}, '[0-9a-f-]{{36}}', 'g') AS named "
        "WHERE named[1] = ANY (%s))"
    ).format
    wanted = [str(each) for each in ids]
    with connection.cursor() as cursor:
        answer = names_one("encode(body, 'escape')")
        cursor.execute(
            f"UPDATE interlock_receipt SET status = 410, body = %s WHERE {answer}", [gone, wanted]
        )
        cursor.execute(f"DELETE FROM interlock_bulkresult WHERE {names_one('refusals')}", [wanted])


def forget_old() -> None:
    """Also what is remembered of the pages' forms."""
    for model in (Receipt, SentForm, BulkResult):
        model.objects.filter(created_at__lt=Now() - _KEPT).delete()
