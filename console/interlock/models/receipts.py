from django.db import models

from interlock.models.fields import Record
from interlock.models.people import Person


class Receipt(Record):
    """The answer to a request that carried an `Idempotency-Key`."""

    person = models.ForeignKey(Person, models.CASCADE, related_name="+", db_index=False)
    key = models.TextField()
    request_digest = models.TextField()
    status = models.PositiveSmallIntegerField(default=0)
    body = models.BinaryField(default=b"")

    class Meta:
        indexes = [models.Index(fields=["created_at"], name="receipts_by_age")]
        constraints = [
            models.UniqueConstraint(fields=["person", "key"], name="one_receipt_per_key")
        ]
