from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from interlock.models.fields import Record
from interlock.models.reviews import Review
from interlock.models.runs import Run
from interlock.protocol.notices import DeliveryStatus

PENDING = models.Q(status=DeliveryStatus.PENDING.value)
FAILED = models.Q(status=DeliveryStatus.FAILED.value)
FAILING = PENDING & ~models.Q(error="")


class Subscription(Record):
    """One agent's destination, as its latest worker published it: no URL and no secret."""

    agent = models.TextField()
    destination = models.TextField()
    channel = models.TextField()
    events = ArrayField(models.TextField())
    groups = ArrayField(models.TextField())
    addresses = ArrayField(models.TextField())

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "destination"], name="subscribed_once")
        ]


class Endpoint(models.Model):
    """A URL or a mail server that has been sent to. It is known only by a keyed digest."""

    key = models.TextField(primary_key=True)
    # When its rate allows the next message.
    next_at = models.DateTimeField(null=True)
    # It has asked for no messages until then, or for none at all. `reason` is its answer.
    held_until = models.DateTimeField(null=True)
    is_gone = models.BooleanField(default=False)
    reason = models.TextField(default="")

    def __str__(self) -> str:
        return self.key


class Delivery(Record):
    """One notice for one recipient. It holds no text, which is written when it is sent."""

    event = models.TextField()
    run = models.ForeignKey(Run, models.CASCADE, related_name="deliveries")
    review = models.ForeignKey(Review, models.CASCADE, null=True, related_name="deliveries")
    version = models.PositiveIntegerField(default=1)
    agent = models.TextField()
    destination = models.TextField()
    channel = models.TextField()
    # Mail has one of these two. A foreign key would lock the person after the audit chain.
    address = models.TextField(default="")
    username = models.TextField(default="")
    # Of a handover, which may be over by the time that this is sent.
    handed_to = models.TextField(default="", db_default="")
    handed_by = models.TextField(default="", db_default="")

    status = models.TextField(default=DeliveryStatus.PENDING.value)
    tries = models.PositiveIntegerField(default=0)
    # While a worker is sending it, `due_at` is the end of that worker's claim.
    claim = models.UUIDField(null=True)
    due_at = models.DateTimeField(db_default=Now())
    # The key of the endpoint that it was last meant for.
    endpoint = models.TextField(default="", db_default="")
    # Why the last try failed, or why it was skipped.
    error = models.TextField(default="")
    finished_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["created_at", "id"], name="delivery_order"),
            models.Index(fields=["destination", "due_at"], condition=PENDING, name="delivery_due"),
            models.Index(fields=["status", "finished_at"], name="delivery_by_status"),
        ]

    @property
    def state(self) -> str:
        return "failing" if self.status == DeliveryStatus.PENDING and self.error else self.status
