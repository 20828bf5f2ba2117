from datetime import datetime

from django.db import models

from interlock.models.fields import AnyText, ExactJson, Record
from interlock.models.people import Person
from interlock.models.runs import Run
from interlock.protocol.values import Json


class Grant(Record):
    """A person's approval of the later calls of one tool in one run."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="grants")
    # The approval that it came with.
    review = models.OneToOneField("Review", models.CASCADE, related_name="made_grant")
    granter = models.ForeignKey(Person, models.PROTECT, related_name="+")
    tool = AnyText()
    # The names of the arguments that must be as in `review`.
    pinned = ExactJson()
    uses = models.PositiveIntegerField(null=True)
    used = models.PositiveIntegerField(default=0)
    expires_at = models.DateTimeField()
    revoked_by = models.TextField(default="")

    class Meta:
        indexes = [models.Index(fields=["created_at", "id"], name="grant_order")]

    @property
    def pinned_args(self) -> dict[str, Json]:
        """Masked. An argument that the approved call left out is null, as is an erased one."""
        args = self.review.latest_args or {}
        return {name: args.get(name) for name in self.pinned}

    def status_at(self, moment: datetime) -> str:
        if self.revoked_by:
            return "revoked"
        if self.uses is not None and self.used >= self.uses:
            return "spent"
        if self.run.has_ended and self.run.status_at < self.expires_at:
            return "ended"
        return "expired" if self.expires_at <= moment else "active"
