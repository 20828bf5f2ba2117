from functools import cached_property

from django.db import models

from interlock.models.fields import ExactJson, Record
from interlock.protocol.chain import Broken, Header, Link, Walk
from interlock.protocol.decisions import DecisionType
from interlock.protocol.values import Json, canonical, plain


class AuditEntry(models.Model):
    """One link of the audit chain. It has no foreign keys, so it outlives its person and its run.

    A trigger refuses UPDATE, DELETE and TRUNCATE. It is plain SQL in a migration, because any
    code can switch off a django-pgtrigger trigger. Only `audit/erasures.py` changes a row.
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
    # The number of the entry that has erased this one's content.
    erased_by = models.BigIntegerField(null=True)

    # Set by `audit.editors.marked`: the entry says `edit`, and its actor changed nothing.
    only_approved = False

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
        return Link(self.header, self.detail, self.salt, self.hash, self.erased_by)

    @cached_property
    def erasure(self) -> "AuditEntry | None":
        return AuditEntry.objects.filter(seq=self.erased_by).first() if self.erased_by else None

    @property
    def damage(self) -> str:
        """How the entry differs from its own hash. Empty if it does not."""
        erasure = self.erasure.link if self.erasure else None
        walk = Walk(seq=self.seq - 1, hash=self.previous_hash, erasure_at=lambda _: erasure)
        try:
            walk.step(self.link)
        except Broken as broken:
            return str(broken)
        return ""

    @cached_property
    def facts(self) -> dict[str, Json]:
        """The detail's members. A row that was changed from outside may hold any JSON."""
        return plain(self.detail) if isinstance(self.detail, dict) else {}

    @property
    def decision_made(self) -> str:
        """What the actor did. It differs from `decision` where that names the wrong editor."""
        return DecisionType.APPROVE.value if self.only_approved else self.decision

    @property
    def edited_by(self) -> str | None:
        """Who changed the arguments that this entry is about."""
        if self.decision_made == DecisionType.EDIT:
            return self.actor
        match self.facts:
            case {"edited_by": str(editor)}:
                return editor
            case {"approvers": [str(first), *_], "proposed_args": old, "approved_args": new}:
                return first if self.only_approved and canonical(old) != canonical(new) else None
        return None


class Verification(models.Model):
    """The latest check of the whole chain, and the latest of its newest part. For show only:
    whoever can change the trail can change this too."""

    whole = models.BooleanField(primary_key=True)
    at = models.DateTimeField()
    entries = models.BigIntegerField()
    # How many of those that it has read were erased.
    erased = models.BigIntegerField(default=0, db_default=0)
    problem = models.TextField()

    def __str__(self) -> str:
        return self.problem or f"{self.entries} entries hold"


class VerificationProgress(Record):
    """The check of the whole chain that is under way in the background, or that has broken off."""

    # Always true, so that there is one row at most.
    is_only = models.BooleanField(default=True, unique=True)
    entries = models.BigIntegerField(default=0)
    total = models.BigIntegerField()
    # If its process has not reported by then, it has died.
    expires_at = models.DateTimeField()
