from datetime import timedelta

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from interlock.models.fields import AnyText, ExactJson, Record

# A worker beats every second.
ALIVE = timedelta(seconds=4)


class Project(models.Model):
    """A folder that workers have served. Its `interlock.toml` governs the services given to it."""

    id = models.AutoField(primary_key=True)
    policy_path = AnyText()
    graphs = ArrayField(models.TextField())
    # The digest of the `PolicyVersion` in force for its services.
    policy = models.TextField(default="")

    # Set by `governance.rules.projects.known`.
    is_served = False

    def __str__(self) -> str:
        return self.policy_path


class _Workers(models.Manager["Worker"]):
    def ready(self) -> models.QuerySet["Worker"]:
        return self.filter(ready=True, heartbeat_at__gt=Now() - ALIVE)


class Worker(Record):
    name = models.TextField()
    agents = ArrayField(models.TextField())
    # Those of its agents that did not load.
    failed = ArrayField(models.TextField(), default=list)
    warnings = ExactJson(default=list)
    policy_warnings = ExactJson(null=True)
    # Why its `interlock.toml` is not in force.
    policy_error = AnyText(default="", db_default="")
    heartbeat_at = models.DateTimeField(db_default=Now())
    slots = models.PositiveIntegerField()
    ready = models.BooleanField(default=False)
    project_id = models.IntegerField(null=True)

    objects = _Workers()


class Agent(models.Model):
    """What the latest worker to load an agent found. The web process knows no more than this."""

    name = models.TextField(primary_key=True)
    position = models.PositiveIntegerField()
    description = AnyText()
    revision = models.TextField()
    error = AnyText()
    # As its code declares them. The policy may declare otherwise.
    tools = ExactJson()
    compensable = ExactJson()
    outline = ExactJson()
    takes_messages = models.BooleanField()
    examples = ExactJson()
    notice = AnyText()
    schemas = ExactJson(default=dict)
    versions = ExactJson(default=dict)
    # It runs elsewhere, so no worker loads it. The row is there for its policy.
    is_service = models.BooleanField(default=False, db_default=False)
    # Whose file governs a service. Null until a worker has run.
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="services")

    # The digest of the `PolicyVersion` in force, and what queries need of that version.
    policy = models.TextField(default="", db_default="")
    rulebook = models.TextField(default="")
    budgets = ExactJson(default=dict)
    max_runs = models.PositiveIntegerField(null=True, db_default=None)
    masks = ExactJson(default=dict)

    def __str__(self) -> str:
        return self.name


class Stop(Record):
    """A stop switch that is on. An empty `agent` means all of them."""

    agent = models.TextField(unique=True)
    actor = models.TextField()
    reason = AnyText()
    # How many unfinished runs it found.
    runs = models.PositiveIntegerField(default=0, db_default=0)

    # Set by `runs.agents.stops`: how many of those it has yet to cancel.
    runs_left = 0

    @property
    def scope(self) -> str:
        return self.agent or "all agents"

    @property
    def runs_done(self) -> int:
        return max(0, self.runs - self.runs_left)


class PendingCancel(models.Model):
    """A cancel of many runs that has not got to this one yet: see `runs.pending_cancels`."""

    # No foreign key, whose check would wait for a run that is locked.
    run_id = models.UUIDField(primary_key=True)
    actor = models.TextField()
    reason = AnyText()
    # How the person's request came in. Empty for the stop switch, whose own entry says that.
    via = models.TextField()
    token_id = models.UUIDField(null=True)

    def __str__(self) -> str:
        return f"Cancel of {self.run_id}"
