import dataclasses
from datetime import datetime, timedelta

import pgtrigger
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Left
from django.utils.text import get_text_list

from interlock.models.effects import Effect
from interlock.models.fields import AnyText, ExactJson, Record
from interlock.models.runs import Attempt, Run
from interlock.protocol import values
from interlock.protocol.decisions import (
    EXPIRED_BEFORE,
    REJECTED_BEFORE,
    VERDICTS,
    Decision,
    DecisionType,
)
from interlock.protocol.interrupts import Question, Shape
from interlock.protocol.rules import Terms
from interlock.protocol.states import Owner, ReviewKind, ReviewStatus
from interlock.protocol.values import Json

# How `closed_by` starts where a rule closed the review. A user name has no spaces.
BY_RULE = "the rule "
_PENDING = models.Q(status=ReviewStatus.PENDING.value)
_DECIDED = models.Q(status=ReviewStatus.DECIDED.value)
_CALL_DECIDED_BY_A_PERSON = (
    _DECIDED
    & models.Q(kind=ReviewKind.TOOL_CALL.value, grant=None)
    & ~models.Q(closed_by__startswith=BY_RULE)
)


class Review(Record):
    run = models.ForeignKey(Run, models.CASCADE, related_name="reviews")
    # Null for an agent that runs elsewhere.
    attempt = models.ForeignKey(Attempt, models.CASCADE, null=True, related_name="reviews")
    kind = models.TextField()
    status = models.TextField(default=ReviewStatus.PENDING.value)
    version = models.PositiveIntegerField(default=1)

    # The question.
    interrupt_id = models.TextField()
    shape = models.TextField()
    position = models.PositiveIntegerField()
    of = models.PositiveIntegerField()
    namespace = AnyText()
    call_key = models.TextField(db_index=True)
    tool = AnyText()
    args = ExactJson(default=None)
    call_digest = models.TextField()
    effect_kind = models.TextField()
    description = AnyText()
    value = ExactJson(default=None)
    schema = ExactJson(default=None)
    raised = ExactJson(default=None)
    problem = AnyText()
    allowed = ArrayField(models.TextField())
    digest = models.TextField()
    # An identical effect that had succeeded on the thread when this was opened.
    repeat_of = models.ForeignKey(Effect, models.CASCADE, null=True, related_name="+")
    # The effect whose outcome is unknown. `call_key` is the call that waits for it.
    effect = models.ForeignKey(Effect, models.CASCADE, null=True, related_name="reviews")

    # What its rules ask for, with the last four worked out from `terms` for queries.
    rerun = models.PositiveIntegerField(default=0)
    rule_error = AnyText(default="")
    over_limit = AnyText(default="", db_default="")
    # The rulebook in force when it opened. Null in earlier releases, where its attempt's holds.
    rulebook = models.TextField(null=True, db_default=None)  # noqa: DJ001
    # The rulebook that its latest edit met.
    edit_rulebook = models.TextField(default="")
    terms = ExactJson(default=list)
    groups = ArrayField(models.TextField(), default=list)
    bars_requester = models.BooleanField(default=False)
    escalates_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)

    # The decision. While it is pending, `decision_args` is an edit that awaits more votes.
    decision_type = models.TextField(default="")
    decision_message = AnyText(default="")
    decision_args = ExactJson(default=None)
    decision_value = ExactJson(default=None)
    closed_by = models.TextField(default="")
    closed_at = models.DateTimeField(null=True)
    # The grant of `closed_by` that approved it, in place of a decision.
    grant = models.ForeignKey("Grant", models.CASCADE, null=True, related_name="covered")

    class Meta:
        indexes = [
            models.Index(fields=["status", "created_at", "id"], name="review_queue"),
            models.Index(fields=["escalates_at"], condition=_PENDING, name="review_escalations"),
            models.Index(fields=["expires_at"], condition=_PENDING, name="review_deadlines"),
            models.Index(fields=["closed_at"], condition=_DECIDED, name="review_decisions"),
            # A whole name may be too long for an index.
            models.Index(
                Left("tool", 100),
                "closed_at",
                condition=_CALL_DECIDED_BY_A_PERSON,
                name="review_precedents",
            ),
        ]
        triggers = [
            pgtrigger.Protect(
                name="decided_once",
                operation=pgtrigger.Update,
                condition=~pgtrigger.Q(old__status=ReviewStatus.PENDING.value),
            )
        ]

    @property
    def is_pending(self) -> bool:
        return self.status == ReviewStatus.PENDING

    @property
    def asked_at(self) -> datetime:
        """The same for the reviews that one pause has opened."""
        return self.attempt.created_at if self.attempt else self.created_at

    @property
    def is_erased(self) -> bool:
        """Its question and its answer are gone, and so is the digest that every review has."""
        return not self.digest

    @property
    def rules(self) -> list[Terms]:
        return [Terms(**each) for each in self.terms]

    def set_terms(self, every: list[Terms]) -> None:
        def first(*moments: float | None) -> datetime | None:
            due = [seconds for seconds in moments if seconds]
            return self.created_at + timedelta(seconds=min(due)) if due else None

        self.terms = values.plain(every)
        groups = [terms.groups for terms in every]
        self.groups = sorted({name for each in groups for name in each}) if all(groups) else []
        self.bars_requester = bool(every) and not any(terms.allow_requester for terms in every)
        self.escalates_at = first(*(terms.escalation for terms in every))
        self.expires_at = first(*(terms.expiry for terms in every))

    @property
    def open_args(self) -> Json:
        """What an approval would run now."""
        edited = self.is_pending and self.decision_args is not None
        return self.decision_args if edited else self.args

    @property
    def latest_args(self) -> Json:
        """With any edit, whether that is approved yet or not."""
        return self.args if self.decision_args is None else self.decision_args

    @property
    def open_question(self) -> Question:
        return dataclasses.replace(self.question, args=self.open_args)

    @property
    def public_id(self) -> str:
        """What a LangGraph client resumes it by. Not every review comes from an `interrupt()`."""
        is_raised = self.interrupt_id and self.shape != Shape.BREAKPOINT
        return self.interrupt_id if is_raised else self.id.hex

    @property
    def question(self) -> Question:
        return Question(
            interrupt_id=self.interrupt_id,
            shape=Shape(self.shape),
            allowed=tuple(self.allowed),
            position=self.position,
            of=self.of,
            namespace=self.namespace,
            call_key=self.call_key,
            tool=self.tool,
            args=self.args,
            description=self.description,
            value=self.value,
            schema=self.schema,
            raised=self.raised,
        )

    @property
    def decision(self) -> Decision | None:
        if not self.decision_type:
            return None
        return Decision(
            DecisionType(self.decision_type),
            self.decision_message,
            self.decision_args,
            self.decision_value,
        )

    @property
    def approved_args(self) -> object:
        return self.decision_args if self.decision_type == DecisionType.EDIT else self.args

    @property
    def editors(self) -> list[str]:
        """The names of those who changed the arguments, with the latest last.

        An edit that needs other people's votes raises the version, and is a vote itself. Any
        other edit closes the review. So only a review past version 1 has its votes read.
        """
        if self.version == 1:
            is_edit = self.decision_type == DecisionType.EDIT
            differs = values.canonical(self.decision_args) != values.canonical(self.args)
            return [self.closed_by] if is_edit and (differs or self.is_erased) else []
        edits = sorted((vote for vote in self.votes.all() if vote.edited), key=lambda v: v.version)
        latest_first = dict.fromkeys(vote.person.username for vote in reversed(edits))
        return list(reversed(latest_first))

    @property
    def edited_by(self) -> str | None:
        """Who last changed the arguments. Under a rule, somebody else may have approved them."""
        editors = self.editors
        return editors[-1] if editors else None

    @property
    def closing_decision(self) -> str:
        """What `closed_by` did. Whoever lets another person's edit run has only approved it."""
        if self.decision_type == DecisionType.EDIT and self.edited_by != self.closed_by:
            return DecisionType.APPROVE.value
        return self.decision_type

    @property
    def verdict(self) -> str:
        """What `closed_by` did, in the words that go before "by NAME"."""
        is_decided = self.status == ReviewStatus.DECIDED
        return VERDICTS[self.closing_decision] if is_decided else self.status

    @property
    def outcome_words(self) -> str:
        """Who did what, such as "edited by rita and approved by ravi", or "rejected by ravi"."""
        editors = self.editors
        edited = f"edited by {get_text_list(list(editors), 'and')}"
        if self.is_pending:
            return edited if editors else "pending"
        if self.grant_id:
            return f"approved by a grant of {self.closed_by}"
        if self.status == ReviewStatus.WITHDRAWN and self.closed_by == Owner.WORKFLOW:
            # As when its caller, an agent that runs elsewhere, no longer wants the call.
            closed = "withdrawn"
        elif self.status == ReviewStatus.EXPIRED:
            closed = f"expired under {self.closed_by}"
        elif self.closed_by.startswith(BY_RULE):
            # It denied a last edit, which is not among the votes.
            return f"{self.verdict} by {self.closed_by}"
        elif self.decision_type != DecisionType.EDIT:
            closed = f"{self.verdict} by {self.closed_by}"
        elif editors == [self.closed_by]:
            return f"{VERDICTS[DecisionType.EDIT]} by {self.closed_by}"
        else:
            closed = f"{VERDICTS[DecisionType.APPROVE]} by {self.closed_by}"
        if len(editors) > 1:
            return f"{edited}, and {closed}"
        return f"{edited} and {closed}" if editors else closed


class Preview(Record):
    """What the tool's `preview` function said of a review's proposed arguments, as it opened."""

    review = models.OneToOneField(Review, models.CASCADE, related_name="preview")
    value = ExactJson(default=None)
    problem = AnyText()


class Veto(Record):
    """Policy's refusal, with no card, of a call that a reviewer rejected earlier in the run."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="vetoes")
    rejection = models.ForeignKey(Review, models.CASCADE, related_name="vetoes")
    call_key = models.TextField()
    repeat = models.PositiveIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "call_key"], name="vetoed_once")]

    @property
    def decision(self) -> Decision:
        reason = self.rejection.decision_message
        said = f"{REJECTED_BEFORE}, so policy refuses it."
        if self.rejection.status == ReviewStatus.EXPIRED:
            said, reason = f"{EXPIRED_BEFORE}, so policy refuses it.", ""
        return Decision(DecisionType.REJECT, f"{said} Their reason: {reason}" if reason else said)
