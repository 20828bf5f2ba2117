"""What a bulk decision would do to one selected card, and what it did."""

from dataclasses import dataclass
from functools import cached_property

from interlock.accounts import access
from interlock.models import Review
from interlock.protocol import values
from interlock.protocol.decisions import DecisionType
from interlock.protocol.states import ReviewKind
from interlock.web.presenters.cards import Card

# The class and icon of a closed card's badge.
_BADGES: dict[str, tuple[str, str]] = {
    DecisionType.APPROVE: ("succeeded", "user-check"),
    DecisionType.EDIT: ("succeeded", "user-check"),
    DecisionType.HAPPENED: ("succeeded", "user-check"),
    DecisionType.REJECT: ("failed", "x"),
}


@dataclass
class Selected:
    """`type` is the decision. `refusal` is why the card did not get it, once it was confirmed."""

    card: Card
    type: str
    refusal: str = ""

    @property
    def review(self) -> Review:
        return self.card.review

    @property
    def obstacle(self) -> str:
        if self.card.obstacle or self.type in self.review.allowed:
            return self.card.obstacle
        return "this card does not allow that, and will stay open"

    @property
    def can_be_decided(self) -> bool:
        return self.review.is_pending and not self.obstacle

    @cached_property
    def consequence(self) -> str:
        """What confirming does, where the heading alone does not say it."""
        review = self.review
        if not self.can_be_decided:
            return ""
        if self.type == DecisionType.APPROVE and review.terms:
            if missing := self._approvals_missing_after():
                return f"Your approval is counted, and the call then waits for {missing} more."
            if review.run.is_outside:
                return "The call runs once its caller collects your approval."
            return "With your approval, the call runs."
        ends_run = review.kind == ReviewKind.BREAKPOINT or not review.question.can_refuse
        if self.type == DecisionType.REJECT and ends_run:
            return "This cancels the run."
        if self.type == DecisionType.DID_NOT_HAPPEN:
            if review.run.is_outside:
                return "Nothing runs now. Its caller has to ask again."
            waiting = self.card.around.runs_waiting_on_effect(review)
            if review.run_id in waiting:
                return "The call runs again."
            if waiting:
                return "Its run has ended, but an identical call of another run waits, and runs."
            return "Its run has ended, so nothing runs now."
        return ""

    def _approvals_missing_after(self) -> int:
        missing = 0
        for terms, votes in self.card.tally:
            own = 1 if access.counts_for(self.card.person, self.review, terms) else 0
            missing = max(missing, terms.approvals - len(votes) - own)
        return missing

    @property
    def digest(self) -> str:
        """Of all that the confirmation says about the card. Its version covers the arguments."""
        asked = [[terms.rule, terms.approvals] for terms in self.review.rules]
        said = [self.obstacle, self.consequence, self.card.warnings, self.review.over_limit]
        return values.digest([self.review.version, asked, said])

    @property
    def has_own_vote(self) -> bool:
        return self.card.has_voted

    @property
    def problem(self) -> str:
        """The refusal, unless the person has done this very thing, as from another tab."""
        review = self.review
        closed_it = review.closed_by == self.card.person.username
        if closed_it and review.decision_type == self.type:
            return ""
        return "" if self.type == DecisionType.APPROVE and self.has_own_vote else self.refusal

    @property
    def badge(self) -> tuple[str, str]:
        return _BADGES.get(self.review.decision_type, ("", "info"))

    @property
    def args(self) -> object:
        """As they were approved, or else as they stand."""
        review = self.review
        return review.open_args if review.is_pending else review.approved_args
