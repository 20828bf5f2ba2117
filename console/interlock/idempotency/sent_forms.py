"""Lets only the first of several identical sendings of a form be carried out."""

import time
from datetime import timedelta

from django.db import connection
from django.utils import timezone

from interlock.models.receipts import SentForm
from interlock.protocol.errors import Conflict

# How long a repeat waits for the first sending. The slowest form stops some hundred runs.
_LONGEST = timedelta(minutes=1)
_POLL_SECONDS = 0.05


def claim(digest: str) -> SentForm:
    """A row with no answer, which the caller must settle; or else the first sending's row.

    It waits while the first is under way. No transaction is held meanwhile, since a form may hash
    a password or commit many times.
    """
    while True:
        sent, is_new = SentForm.objects.get_or_create(digest=digest)
        if is_new or sent.answer:
            return sent
        if sent.answer is not None or sent.created_at < timezone.now() - _LONGEST:
            raise Conflict(
                "This form was sent before, and may have been carried out. "
                "Check whether it was, and reload the page if you need to send it again."
            )
        if not connection.in_atomic_block:
            # Impatient clicks must not use up the pool.
            connection.close()
        time.sleep(_POLL_SECONDS)


def keep(sent: SentForm, answer: bytes) -> None:
    SentForm.objects.filter(pk=sent.pk).update(answer=answer)


def give_up(sent: SentForm) -> None:
    """Nobody knows whether it was carried out, so a repeat is refused."""
    keep(sent, b"")


def forget(sent: SentForm) -> None:
    """It changed nothing, so it may be sent again."""
    SentForm.objects.filter(pk=sent.pk).delete()
