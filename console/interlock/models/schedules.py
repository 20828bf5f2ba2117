from enum import StrEnum

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from interlock.models.fields import AnyText, ExactJson, Record
from interlock.models.people import Person
from interlock.models.runs import Run
from interlock.protocol.cron import Cron
from interlock.protocol.options import Options


class Overlap(StrEnum):
    """What a firing does while an earlier run of its schedule is unfinished."""

    SKIP = "skip"
    ALLOW = "allow"
    REPLACE = "replace"


class Outcome(StrEnum):
    STARTED = "started"
    SKIPPED = "skipped"
    MISSED = "missed"
    FAILED = "failed"


class Schedule(Record):
    name = AnyText(default="")
    agent = models.TextField()
    author = models.ForeignKey(Person, models.PROTECT, related_name="+")
    # Null gives each run a new thread. No foreign key: a schedule outlives its thread, and pauses.
    thread_id = models.UUIDField(null=True)
    expression = models.TextField()
    time_zone = models.TextField(default="UTC")
    end_at = models.DateTimeField(null=True)
    overlap = models.TextField(default=Overlap.SKIP.value)
    # It may hold values that a mask hides, so readers go through `schedule_list.shown_input`.
    input = ExactJson(default=dict)
    # These may hold keys, so only workers read them.
    config = ExactJson(default=dict)
    context = ExactJson(default=dict)
    metadata = models.JSONField(default=dict)
    stream_modes = ArrayField(models.TextField(), default=list)
    stream_subgraphs = models.BooleanField(default=False)

    enabled = models.BooleanField(default=True)
    # While it is paused: a person's name, or else why it paused itself.
    paused_by = models.TextField(default="")
    paused_because = AnyText(default="")
    # Null while it is paused, and after its end.
    due_at = models.DateTimeField(null=True, db_index=True)
    updated_at = models.DateTimeField(db_default=Now())

    @property
    def cron(self) -> Cron:
        return Cron(self.expression, self.time_zone)

    @property
    def options(self) -> Options:
        return Options(self.config, self.context)

    @property
    def title(self) -> str:
        return self.name or self.agent

    @property
    def status(self) -> str:
        if not self.enabled:
            return "paused"
        return "active" if self.due_at else "ended"


class Firing(Record):
    """What became of a time at which a schedule was due."""

    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="firings", db_index=False)
    due_at = models.DateTimeField()
    outcome = models.TextField()
    reason = AnyText(default="")
    # Times that were missed in a row share one firing, and `due_at` is the first of them.
    times = models.PositiveIntegerField(default=1)
    run = models.OneToOneField(Run, models.SET_NULL, null=True, related_name="firing")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["schedule", "due_at"], name="fired_once")]
