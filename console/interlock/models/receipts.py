"""What is remembered of requests for a day, so that a repeat gets the first answer."""

from django.db import models

from interlock.models.fields import ExactJson, Record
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


class SentForm(Record):
    """One sending of a form. `digest` covers the key of its page, its address and its fields."""

    digest = models.TextField(unique=True)
    # Encrypted. None while the form is being carried out, and empty if that broke off.
    answer = models.BinaryField(null=True)

    class Meta:
        indexes = [models.Index(fields=["created_at"], name="sent_forms_by_age")]


class BulkResult(Record):
    """What came of confirming a selection of cards or runs."""

    person = models.ForeignKey(Person, models.CASCADE, related_name="+", db_index=False)
    # A type of decision, or "cancel".
    action = models.TextField()
    # For the id of each item, why it was refused. Empty where it was carried out.
    refusals = ExactJson()
