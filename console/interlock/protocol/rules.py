"""A rule of `interlock.toml`, what it says about a call, and what a review then needs."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from interlock.protocol import durations
from interlock.protocol.limits import Limit
from interlock.protocol.values import Json


class Then(StrEnum):
    """From the most lenient to the strictest."""

    ALLOW = "allow"
    REVIEW = "review"
    DENY = "deny"


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What one rule asks of a review. Times are in seconds from `since`, which is in seconds from
    the review's opening: an edit may bring a rule in later."""

    rule: str
    approvals: int = 1
    group: str = ""
    allow_requester: bool = True
    require_reason: bool = False
    allow_grants: bool = True
    expires_after: float | None = None
    escalate_after: float | None = None
    escalate_to: str = ""
    since: float = 0
    escalated: bool = False

    @property
    def groups(self) -> list[str]:
        """Empty means any reviewer."""
        return [name for name in (self.group, self.escalated and self.escalate_to) if name]

    def admits(self, groups: Iterable[str], *, is_requester: bool) -> bool:
        in_group = not self.groups or not set(self.groups).isdisjoint(groups)
        return in_group and (self.allow_requester or not is_requester)

    @property
    def expiry(self) -> float | None:
        return self.expires_after and self.since + self.expires_after

    @property
    def escalation(self) -> float | None:
        return None if self.escalated else self.escalate_after and self.since + self.escalate_after

    @property
    def needs(self) -> str:
        count = f"{self.approvals} approval{'s' * (self.approvals > 1)}"
        return "".join(
            [
                count,
                f" from {' or '.join(self.groups)}" if self.groups else "",
                ", with a reason" if self.require_reason else "",
                "" if self.allow_requester else ", not by the requester",
            ]
        )

    @property
    def words(self) -> str:
        parts = [self.needs]
        if self.escalate_after:
            parts.append(f"{self.escalate_to} too after {durations.words(self.escalate_after)}")
        if self.expires_after:
            parts.append(f"expires after {durations.words(self.expires_after)}")
        if not self.allow_grants:
            parts.append("no grants")
        return "; ".join(parts)


@dataclass(frozen=True, kw_only=True)
class Rule:
    """`tools` and `agents` are glob patterns."""

    name: str
    tools: list[str]
    agents: list[str]
    when: str
    then: Then
    terms: Terms
    limit: Limit | None = None

    @classmethod
    def from_json(cls, stored: Json) -> "Rule":
        parts = {"then": Then(stored["then"]), "terms": Terms(**stored["terms"])}
        limit = Limit(**stored["limit"]) if stored.get("limit") else None
        return cls(**stored | parts | {"limit": limit})

    @property
    def words(self) -> str:
        if self.limit:
            return f"allow up to {self.limit.words}, and then review"
        return f"review: {self.terms.words}" if self.then == Then.REVIEW else self.then.value


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """What the rules say about one call. A review must meet each of its `terms`."""

    then: Then
    rule: str
    terms: list[Terms] = field(default_factory=list)
    # Why a condition could not be evaluated.
    error: str = ""
    # What a limit allows, and why this call does not fit.
    over_limit: str = ""

    @property
    def words(self) -> str:
        if self.then != Then.REVIEW:
            return self.then.value
        needs = " and ".join(terms.words for terms in self.terms)
        notes = " (a condition fails)" * bool(self.error) + " (over its limit)" * bool(
            self.over_limit
        )
        return f"review: {needs}{notes}"

    @property
    def denial(self) -> str:
        return f'The rule "{self.rule}" denies this call.'


# For a call of an agent that runs elsewhere, which no rule matches.
DEFAULT_RULE = "review by default"
BY_DEFAULT = Judgement(then=Then.REVIEW, rule=DEFAULT_RULE, terms=[Terms(rule=DEFAULT_RULE)])


def stricter(one: Judgement | None, other: Judgement | None) -> Judgement | None:
    """Of two reviews neither need be the stricter, so both apply. No rule is not an `allow`."""
    if one is None or other is None:
        return one or other
    if one.then == other.then == Then.REVIEW:
        terms = [*one.terms, *(each for each in other.terms if not is_among(each, one.terms))]
        error, over_limit = one.error or other.error, one.over_limit or other.over_limit
        return dataclasses.replace(one, terms=terms, error=error, over_limit=over_limit)
    return max(one, other, key=lambda judgement: list(Then).index(judgement.then))


def is_among(wanted: Terms, met: Iterable[Terms]) -> bool:
    return any(dataclasses.replace(each, since=0, escalated=False) == wanted for each in met)
