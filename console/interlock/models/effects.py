from django.contrib.postgres.fields import ArrayField
from django.db import models

from interlock.models.fields import AnyText, ExactJson, Record
from interlock.models.runs import Attempt, Run, Thread
from interlock.protocol.states import EffectKind, EffectStatus


class Effect(Record):
    """The journal row of one tool call, committed before the tool's body is entered."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="effects")
    run = models.ForeignKey(Run, models.CASCADE, related_name="effects")
    # Null for an agent that runs elsewhere.
    attempt = models.ForeignKey(Attempt, models.CASCADE, null=True, related_name="effects")
    outer = models.ForeignKey("self", models.CASCADE, null=True, related_name="inner")
    call_key = models.TextField()
    place = models.TextField(default="")
    # The root graph's checkpoint, from which the step that made it had started.
    checkpoint_id = models.TextField(default="", db_default="")
    namespace = AnyText()
    tool = AnyText()
    args = ExactJson()
    digest = models.TextField()
    kind = models.TextField()
    # It runs a subagent, whose own calls are the effects.
    container = models.BooleanField(default=False)

    status = models.TextField(default=EffectStatus.STARTED.value)
    entry = models.TextField()
    tries = models.PositiveIntegerField(default=0)
    # A call that paused is still `started`, but no kill can have cut it short.
    paused = models.BooleanField(default=False)
    # `runs/large_values.py` reads these two, since a large result is in pieces.
    result_format = models.TextField(default="")
    result = models.BinaryField(default=b"")
    error = AnyText(default="")

    # Tries that ended unknown since a person last settled it.
    doubts = models.PositiveIntegerField(default=0)
    # How often it was settled as not having happened. The rules judge each rerun anew.
    reruns = models.PositiveIntegerField(default=0)
    # `reruns` as it was when the guard last let the call start.
    ruled_rerun = models.PositiveIntegerField(default=0)
    # An earlier try may have happened, so a failure of this one proves nothing.
    in_doubt = models.BooleanField(default=False)
    # Tries that were killed at their deadline and count as plain failures.
    timeouts = models.PositiveIntegerField(default=0)
    # The calls that have waited for its unknown outcome, its own included.
    held_calls = ArrayField(models.TextField(), default=list)
    # It happened, and the thread's model does not know: it was rewound, or settled afterwards.
    unseen = models.BooleanField(default=False)
    compensated = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["created_at", "id"], name="effect_order"),
            models.Index(fields=["thread", "digest"], name="identical_effects"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["thread", "call_key"], name="one_effect_per_call")
        ]

    @property
    def idempotency_key(self) -> str:
        return str(self.pk)

    @property
    def leaves_no_doubt(self) -> bool:
        """Cut short, it can simply be entered again."""
        return self.container or self.kind == EffectKind.READ_ONLY


class Proposal(Record):
    """A tool call in a model's reply, and who has had it.

    A call has not run if it has no effect and has never been with code that the guard cannot see.
    """

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="+", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    # From its message and its call id, so it is the same in every graph that has the message.
    identity = models.TextField()
    # The key of its reviews at a gate, and that of the call which has brought it to the guard.
    key = models.TextField()
    call_key = models.TextField(default="")
    namespace = AnyText()
    tool = AnyText()
    is_guardable = models.BooleanField(default=False)
    # The project's own code has had it, in the step from this checkpoint, with these arguments.
    was_handed_over = models.BooleanField(default=False)
    checkpoint_id = models.TextField(default="")
    args = ExactJson(default=None)
    # The attempt that gave it to that code last, and the step of its own graph in which it did.
    attempt = models.ForeignKey(Attempt, models.CASCADE, null=True, related_name="+")
    step = models.TextField(default="")
    # The audit trail says that it did not pass the guard.
    is_recorded = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["thread", "identity"], name="proposed_once")]
