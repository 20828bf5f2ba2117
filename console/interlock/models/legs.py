"""What the Agent Server API reads, since the web process has no graph to ask."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from interlock.models.fields import ExactJson, LargeJson, Record
from interlock.models.people import Token
from interlock.models.reviews import Review
from interlock.models.runs import Run, Thread


class Leg(Record):
    """A run from its start or a resume to its next pause or its end: what the SDK calls a run.

    The first has the id of its run.
    """

    run = models.ForeignKey(Run, models.CASCADE, related_name="legs")
    stream_modes = ArrayField(models.TextField(), default=list)
    stream_subgraphs = models.BooleanField(default=False)
    metadata = ExactJson(default=dict)
    strategy = models.TextField(default="enqueue")
    # For a `RemoteGraph`: the task of its parent graph, and a digest of what that sent.
    caller = models.TextField(default="")
    caller_input = models.TextField(default="")
    ended_at = models.DateTimeField(null=True)
    # The status that the run took then.
    ending = models.TextField(default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run"], condition=Q(ended_at=None), name="one_open_leg")
        ]


class _Reported(models.Model):
    """Its values are masked when they are read. `key` keeps a repeated report from counting."""

    seq = models.BigAutoField(primary_key=True)
    key = models.UUIDField(unique=True)
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        abstract = True


class Step(_Reported):
    """The root graph's state at one checkpoint."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="steps", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="steps")
    checkpoint_id = models.TextField()
    source = models.TextField()
    number = models.IntegerField()
    tasks = ExactJson()
    # False if an earlier release has stored only its change from the thread's step before.
    whole = models.BooleanField()
    state = LargeJson(default=None)

    class Meta:
        indexes = [models.Index(fields=["thread", "seq"], name="steps_in_order")]

    def __str__(self) -> str:
        return self.checkpoint_id


class Batch(_Reported):
    """Stream events, kept for a while for clients that reconnect.

    Each is a name and its data, or else a name, null and the digest of its data's pieces.
    """

    leg = models.ForeignKey(Leg, models.CASCADE, related_name="batches", db_index=False)
    events = ExactJson()

    class Meta:
        indexes = [
            models.Index(fields=["leg", "seq"], name="batches_in_order"),
            models.Index(fields=["created_at"], name="batches_by_age"),
        ]

    def __str__(self) -> str:
        return str(self.seq)


class Showing(models.Model):
    """This version of this review has been sent to this token."""

    pk = models.CompositePrimaryKey("review_id", "token_id")
    review = models.ForeignKey(Review, models.CASCADE, related_name="showings", db_index=False)
    token = models.ForeignKey(Token, models.CASCADE, related_name="+")
    version = models.PositiveIntegerField()

    def __str__(self) -> str:
        return f"{self.review_id} version {self.version}"
