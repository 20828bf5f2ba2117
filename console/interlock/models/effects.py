from django.db import models

from interlock.models.fields import AnyText, ExactJson, Record
from interlock.models.runs import Attempt, Run, Thread
from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Stored


class Effect(Record):
    """The journal row of one tool call, committed before the tool's body is entered."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="effects")
    run = models.ForeignKey(Run, models.CASCADE, related_name="effects")
    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="effects")
    call_key = models.TextField()
    namespace = AnyText()
    tool = AnyText()
    args = ExactJson()
    status = models.TextField(default=EffectStatus.STARTED.value)
    entry = models.TextField()
    tries = models.PositiveIntegerField(default=0)
    # A call that paused with interrupt() is still `started`, but no kill can have cut it short.
    paused = models.BooleanField(default=False)
    result_format = models.TextField(default="")
    result = models.BinaryField(default=b"")
    error = AnyText(default="")

    class Meta:
        indexes = [models.Index(fields=["created_at", "id"], name="effect_order")]
        constraints = [
            models.UniqueConstraint(fields=["thread", "call_key"], name="one_effect_per_call")
        ]

    @property
    def stored(self) -> Stored:
        return self.result_format, bytes(self.result)
