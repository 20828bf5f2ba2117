from django.contrib.postgres.fields import ArrayField
from django.db import models

from interlock.models.fields import AnyText, ExactJson, Record
from interlock.models.runs import Attempt, Run, Thread
from interlock.protocol.states import EffectKind, EffectStatus
from interlock.protocol.wire import Stored


class Effect(Record):
    """The journal row of one tool call, committed before the tool's body is entered."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="effects")
    run = models.ForeignKey(Run, models.CASCADE, related_name="effects")
    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="effects")
    outer = models.ForeignKey("self", models.CASCADE, null=True, related_name="inner")
    call_key = models.TextField()
    place = models.TextField(default="")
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
    def stored(self) -> Stored:
        return self.result_format, bytes(self.result)

    @property
    def leaves_no_doubt(self) -> bool:
        """Cut short, it can simply be entered again."""
        return self.container or self.kind == EffectKind.READ_ONLY
