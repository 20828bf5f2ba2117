from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from interlock.models.fields import AnyText, ExactJson, Record


class Worker(Record):
    name = models.TextField()
    agents = ArrayField(models.TextField())
    # Those of its agents that did not load.
    failed = ArrayField(models.TextField(), default=list)
    warnings = ExactJson(default=list)
    heartbeat_at = models.DateTimeField(db_default=Now())
    slots = models.PositiveIntegerField()
    ready = models.BooleanField(default=False)


class Agent(models.Model):
    """What the latest worker to load an agent found. The web process knows no more than this."""

    name = models.TextField(primary_key=True)
    position = models.PositiveIntegerField()
    description = AnyText()
    revision = models.TextField()
    error = AnyText()
    tools = ExactJson()
    compensable = ExactJson()
    budgets = ExactJson()
    masks = ExactJson()
    rulebook = models.TextField(default="")
    outline = ExactJson()
    takes_messages = models.BooleanField()
    examples = ExactJson()
    notice = AnyText()
    schemas = ExactJson(default=dict)
    versions = ExactJson(default=dict)

    def __str__(self) -> str:
        return self.name


class Stop(Record):
    """A stop switch that is on. An empty `agent` means all of them."""

    agent = models.TextField(unique=True)
    actor = models.TextField()
    reason = AnyText()

    @property
    def scope(self) -> str:
        return self.agent or "all agents"
