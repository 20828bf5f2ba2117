from django.db import models

from interlock.models.fields import ExactJson
from interlock.protocol.chain import Header, Link


class AuditEntry(models.Model):
    """One link of the audit chain. It has no foreign keys, so it outlives its person and its run.

    A trigger refuses UPDATE, DELETE and TRUNCATE. It is plain SQL in a migration, because any
    code can switch off a django-pgtrigger trigger.
    """

    seq = models.BigIntegerField(primary_key=True)
    version = models.PositiveSmallIntegerField()
    at = models.DateTimeField()
    action = models.TextField()
    owner = models.TextField()
    actor = models.TextField(null=True)  # noqa: DJ001 - null is "no person", in the hash too
    run_id = models.UUIDField(null=True)
    agent = models.TextField()
    tool = models.TextField()
    decision = models.TextField()
    detail = ExactJson()
    salt = models.TextField()
    detail_digest = models.TextField()
    previous_hash = models.TextField()
    hash = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["run_id", "seq"], name="audit_by_run"),
            models.Index(fields=["action", "seq"], name="audit_by_action"),
        ]

    def __str__(self) -> str:
        return f"{self.seq} {self.action}"

    @property
    def header(self) -> Header:
        return Header(
            version=self.version,
            seq=self.seq,
            at=self.at,
            action=self.action,
            owner=self.owner,
            actor=self.actor,
            run_id=str(self.run_id) if self.run_id else None,
            agent=self.agent,
            tool=self.tool,
            decision=self.decision,
            detail_digest=self.detail_digest,
            previous_hash=self.previous_hash,
        )

    @property
    def link(self) -> Link:
        return Link(self.header, self.detail, self.salt, self.hash)


class Verification(models.Model):
    """The latest check of the whole chain, and the latest of its newest part. For show only:
    whoever can change the trail can change this too."""

    whole = models.BooleanField(primary_key=True)
    at = models.DateTimeField()
    entries = models.BigIntegerField()
    problem = models.TextField()

    def __str__(self) -> str:
        return self.problem or f"{self.entries} entries hold"
