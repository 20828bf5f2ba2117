from datetime import datetime
from decimal import Decimal

import pgtrigger
from django.contrib.postgres.functions import TransactionNow
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from interlock.models.fields import AnyText, ExactJson, LargeJson, Record
from interlock.models.people import Person
from interlock.protocol.budgets import Budgets
from interlock.protocol.options import Options
from interlock.protocol.states import (
    ACTIVE,
    ENDED,
    OUTSIDE_TRANSITIONS,
    TRANSITIONS,
    Owner,
    RunStatus,
)


def _edges(table: dict[tuple[RunStatus, RunStatus], tuple[Owner, ...]]) -> str:
    return ", ".join(
        f"'{old}>{new}>{owner}'" for (old, new), owners in table.items() for owner in owners
    )


class Thread(Record):
    # Empty until its first run.
    agent = models.TextField()
    metadata = models.JSONField(default=dict)
    creator = models.ForeignKey(Person, models.SET_NULL, null=True, related_name="+")
    # A rewind that the next run has yet to apply to the checkpoints.
    rewind_to = models.ForeignKey("Message", models.SET_NULL, null=True, related_name="+")
    # Or the checkpoint that a client has taken it back to.
    rewind_checkpoint = models.TextField(default="", db_default="")
    # When its conversation was deleted. It takes no run after that.
    pruned_at = models.DateTimeField(null=True)
    # A client has had it pruned, and no longer sees it.
    deleted_at = models.DateTimeField(null=True)
    # Its content is gone from the trail, the reviews and the journal too.
    erased_at = models.DateTimeField(null=True)
    # For an agent that runs elsewhere: a digest of the service and of its name for the thread.
    # The name itself is in `metadata`. When a thread is pruned, a new one takes over its key.
    outside_key = models.TextField(default="", db_default="")
    # Since then its calls are refused, until an operator releases it.
    blocked_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["created_at"], condition=Q(pruned_at=None), name="unpruned_threads"
            ),
            models.Index(
                fields=["outside_key"], condition=~Q(outside_key=""), name="outside_threads"
            ),
        ]

    @property
    def fate(self) -> str:
        """How its conversation went, once `pruned_at` is set."""
        return "erased" if self.erased_at else "deleted" if self.deleted_at else "pruned"


class LegalHold(Record):
    """While it stands, its thread is neither erased, pruned nor deleted."""

    thread = models.OneToOneField(Thread, models.PROTECT, related_name="hold")
    # Null for the command line.
    placed_by = models.TextField(null=True)  # noqa: DJ001
    reason = AnyText()


class Run(Record):
    thread = models.ForeignKey(Thread, models.CASCADE, related_name="runs")
    agent = models.TextField()
    # Its agent is a service. It has no attempts, legs or checkpoints: see `runs/outside_runs.py`.
    is_outside = models.BooleanField(default=False, db_default=False)
    requester = models.ForeignKey(Person, models.SET_NULL, null=True, related_name="+")
    requester_name = models.TextField()
    title = AnyText()
    input = ExactJson(default=None)
    # These may hold keys, so only workers read them.
    config = ExactJson(default=dict)
    context = ExactJson(default=dict)
    status = models.TextField(default=RunStatus.QUEUED.value)
    status_owner = models.TextField(default=Owner.HUMAN.value)
    status_at = models.DateTimeField(db_default=Now())
    output = LargeJson(default=None)
    error = AnyText(default="")
    trace = AnyText(default="")
    stop_confirmed = models.BooleanField(null=True)
    # Such a run calls the effect's `compensate` function, and not the graph.
    compensates = models.ForeignKey(
        "Effect", models.CASCADE, null=True, related_name="compensation_runs"
    )
    # What the run did from this moment on has been rewound.
    rewound_from = models.DateTimeField(null=True)

    # The tool or the model that it started last, and when.
    step = AnyText(default="")
    step_at = models.DateTimeField(null=True)
    # Its latest calls and their results, and the highest count there: see `protocol/repeats.py`.
    exchanges = ExactJson(default=dict, db_default=models.Value("{}"))
    repeats = models.PositiveIntegerField(default=0)

    masks = ExactJson(default=dict)
    budgets = ExactJson(default=dict)
    tool_calls = models.PositiveIntegerField(default=0)
    model_calls = models.PositiveIntegerField(default=0)
    tokens = models.PositiveBigIntegerField(default=0)
    # The tokens that `cost` covers. The currency is empty until there are any.
    priced_tokens = models.PositiveBigIntegerField(default=0, db_default=0)
    cost = models.DecimalField(max_digits=36, decimal_places=12, default=Decimal(0), db_default=0)
    currency = models.TextField(default="", db_default="")
    # In seconds, over the attempts that have ended.
    active_time = models.FloatField(default=0)

    # These come with the run's lock. Without it, the thread may have secrets.
    locked_at: datetime
    has_secrets = True
    policy_digest: str | None
    has_pending_cancel: bool

    class Meta:
        indexes = [
            models.Index(fields=["created_at", "id"], name="run_order"),
            models.Index(fields=["status", "created_at", "id"], name="run_order_by_status"),
            models.Index(
                fields=["status_at"], condition=Q(status=RunStatus.CANCELLED.value), name="cancels"
            ),
            models.Index(
                fields=["status_at"],
                condition=Q(is_outside=True, status=RunStatus.RUNNING.value),
                name="outside_runs",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["thread"],
                condition=Q(status__in=[status.value for status in ACTIVE]),
                name="one_active_run_per_thread",
            )
        ]
        triggers = [
            pgtrigger.Trigger(
                name="follow_transitions",
                when=pgtrigger.Before,
                operation=pgtrigger.Update,
                condition=pgtrigger.AnyChange("status"),
                func=f"""
                    IF concat_ws('>', OLD.status, NEW.status, NEW.status_owner)
                        NOT IN ({_edges(TRANSITIONS)})
                    AND NOT (
                        OLD.is_outside AND concat_ws('>', OLD.status, NEW.status, NEW.status_owner)
                        IN ({_edges(OUTSIDE_TRANSITIONS)})
                    )
                    THEN RAISE EXCEPTION USING MESSAGE = concat(
                        NEW.status_owner, ' may not move a run: ', OLD.status, ' to ', NEW.status
                    );
                    END IF;
                    RETURN NEW;
                """,
            )
        ]

    @property
    def options(self) -> Options:
        return Options(self.config, self.context)

    @property
    def limits(self) -> Budgets:
        return Budgets(**self.budgets)

    @property
    def spent(self) -> dict[str, float]:
        """Without its cost, which is no float."""
        names = ("tool_calls", "model_calls", "tokens", "active_time")
        return {name: getattr(self, name) for name in names}

    @property
    def unpriced_tokens(self) -> int:
        return self.tokens - self.priced_tokens

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED


class Attempt(Record):
    """One stretch of execution. While it is open, its worker holds the run's lease."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="attempts")
    number = models.PositiveIntegerField()
    worker = models.TextField()
    revision = models.TextField()
    rulebook = models.TextField(default="")
    versions = ExactJson()
    model = AnyText(default="")
    model_calls = models.PositiveIntegerField(default=0)
    tokens = models.PositiveBigIntegerField(default=0)
    lease_expires_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    # The message that the model is writing.
    typing = AnyText(default="")
    # A cancel's progress: when its processes were sent TERM, and then KILL.
    terminating_at = models.DateTimeField(null=True)
    killing_at = models.DateTimeField(null=True)
    ending = models.TextField(default="")
    # True once the warden has seen that nothing of this attempt is left running.
    stop_confirmed = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "number"], name="attempts_are_numbered"),
            models.UniqueConstraint(
                fields=["run"], condition=Q(ended_at=None), name="one_open_attempt_per_run"
            ),
        ]


class Message(Record):
    """Interlock's own transcript: summarising middleware erases messages from checkpoints."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="messages")
    run = models.ForeignKey(Run, models.CASCADE, related_name="messages")
    key = models.TextField()
    namespace = AnyText()
    role = AnyText()
    name = AnyText()
    # Of a long text, this is only the start. `runs/long_texts.py` reads and writes these three.
    text = AnyText()
    long_text = LargeJson(default=None, db_default=models.Value("null"))
    long_length = models.PositiveIntegerField(null=True)
    is_error = models.BooleanField()
    tool_calls = ExactJson()
    # Its blocks that hold an image or a file, with markers for their content.
    attachments = ExactJson(default=list, db_default=models.Value("[]"))
    # The same for all messages of one step, which can only be rewound together.
    step_at = models.DateTimeField(db_default=TransactionNow())
    active = models.BooleanField(default=True)
    # The graph has taken it out of its state, as a summary or a guardrail does.
    dropped = models.BooleanField(default=False, db_default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["thread", "key"], condition=Q(active=True), name="said_once"
            )
        ]

    @property
    def can_be_rewound(self) -> bool:
        """Healing would put a tool's result straight back, and a subagent's state is not kept."""
        return self.active and not self.namespace and self.role in ("human", "ai")


class Attachment(Record):
    """The content of an image or a file. Other rows hold a marker with its SHA-256."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="+", db_index=False)
    digest = models.TextField()
    content = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["thread", "digest"], name="attached_once")]


class Secret(Record):
    """A masked value. Other rows hold its placeholder, and only workers put the value back."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="+")
    placeholder = models.TextField()
    value = ExactJson()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["thread", "placeholder"], name="masked_once")
        ]
