from django.db import models
from django.db.models import Q

from interlock.models.effects import Effect
from interlock.models.fields import AnyText, ExactJson, Record
from interlock.models.reviews import Review
from interlock.models.runs import Run


class OutsideCall(Record):
    """A call that a service has asked about. Its id is the `call_key` of its reviews and effect."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="outside_calls")
    # A digest of the service, its thread and its call id. Null at the gateway, which gets no id.
    key = models.TextField(null=True, unique=True)  # noqa: DJ001
    # The MCP server, for a call through the gateway.
    server = models.TextField(default="")
    tool = AnyText()
    # Of the server, the tool and the arguments as they were asked for.
    digest = models.TextField()
    # The same as a schema reads them, by which the guard finds identical calls.
    call_digest = models.TextField(default="")
    # A digest of the tool's definition on that server.
    definition = models.TextField(default="")
    # An earlier call was approved under another definition, and its card says so.
    is_redefined = models.BooleanField(default=False)
    # What its caller says about it, masked. Nobody has checked that.
    context = ExactJson(default=None)

    # Its latest card about the call itself.
    review = models.OneToOneField(Review, models.CASCADE, null=True, related_name="outside_call")
    # How long an approval waits to be collected. Null once it has been, or never can be.
    collect_within = models.DurationField(null=True)
    # Its own effect, or the identical one whose result it has got.
    effect = models.ForeignKey(Effect, models.CASCADE, null=True, related_name="+")
    started_at = models.DateTimeField(null=True)
    # Set while it is in flight. After this moment its outcome is unknown.
    report_by = models.DateTimeField(null=True)
    # For a call that was in flight at a cancel: whether it is known to have ended.
    stop_confirmed = models.BooleanField(null=True)

    # `refused` or `answered`, once that is final, and the words for the model, masked.
    verdict = models.TextField(default="")
    message = AnyText(default="")
    # At the gateway: no caller has had its final answer, so an identical request means this call.
    is_open = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["digest"], condition=Q(is_open=True), name="open_outside_calls"),
            models.Index(
                fields=["report_by"], condition=~Q(report_by=None), name="outside_calls_in_flight"
            ),
            models.Index(
                fields=["review"], condition=~Q(collect_within=None), name="uncollected_calls"
            ),
            models.Index(
                fields=["server", "tool", "created_at"],
                condition=~Q(review=None),
                name="reviewed_outside_calls",
            ),
        ]

    @property
    def call_key(self) -> str:
        return str(self.pk)

    @property
    def own_effect(self) -> Effect | None:
        return self.effect if self.effect and self.effect.call_key == self.call_key else None
