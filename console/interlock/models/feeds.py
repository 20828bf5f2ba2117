from django.db import models
from django.db.models.functions import Now

from interlock.models.fields import ExactJson
from interlock.protocol.chain import GENESIS


class Feed(models.Model):
    """A cursor in the audit trail: how far one receiver has taken it."""

    # A keyed digest of the destination's name and URL, so that a new receiver misses nothing.
    key = models.TextField(primary_key=True)
    name = models.TextField()
    # It gets spans that are made from the entries, and no seals.
    is_traces = models.BooleanField(default=False)
    # Workers renew this for as long as they are set up to send there.
    wanted_at = models.DateTimeField(db_default=Now())

    # The last entry and the last seal that the receiver has confirmed.
    seq = models.BigIntegerField(default=0)
    hash = models.TextField(default=GENESIS)
    seal_id = models.BigIntegerField(default=0)
    sent_at = models.DateTimeField(null=True)
    # When the trail last turned out not to have that entry any more.
    restarted_at = models.DateTimeField(null=True)

    # While a worker is sending, `due_at` is the end of that worker's claim.
    claim = models.UUIDField(null=True)
    due_at = models.DateTimeField(db_default=Now())
    # How many tries in a row have failed, and why the last one did.
    failures = models.PositiveIntegerField(default=0)
    error = models.TextField(default="")
    # About how many bytes of entries the next request may have.
    room = models.PositiveIntegerField()

    def __str__(self) -> str:
        return f"{self.name} at {self.seq}"


class Seal(models.Model):
    """A copy of a seal, until the feeds have had it. The audit folder has only the latest."""

    id = models.BigAutoField(primary_key=True)
    signature = models.TextField(unique=True)
    seq = models.BigIntegerField()
    record = ExactJson()

    def __str__(self) -> str:
        return f"Seal of {self.seq}"
