"""What Interlock keeps beside LangGraph's `store` table."""

from django.db import models
from django.db.models.functions import Now

from interlock.models.fields import AnyText, ExactJson, Record


class StoreWriter(models.Model):
    """Whose secrets an item may hold: a thread with masks that wrote it, or a person's none."""

    id = models.BigAutoField(primary_key=True)
    prefix = models.TextField()
    key = models.TextField()
    thread_id = models.UUIDField(null=True, db_index=True)
    # Once the thread is pruned: those of its secrets that the item holds, by placeholder.
    secrets = ExactJson(default=dict, db_default=models.Value("{}"))

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["prefix", "key", "thread_id"], name="wrote_once")
        ]

    def __str__(self) -> str:
        return f"{self.prefix} {self.key}"


class StoreIndex(models.Model):
    """The project of this agent has a `store.index`, as its latest worker found."""

    agent = models.TextField(primary_key=True)
    # Why the database cannot hold it.
    problem = AnyText()
    published_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.agent


class EmbeddingRequest(Record):
    """A web process waits for a worker to answer this, and then deletes it."""

    wanted = ExactJson()
    claimed = models.BooleanField(default=False)
    answer = ExactJson(default=None)
