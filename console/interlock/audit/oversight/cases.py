"""Reads a period's decisions, and tags each with what it counts towards.

A figure counts the decisions that have a tag, and the list behind it shows those same decisions.
They are the rows of the Decisions page for reviews and for grants.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from interlock.audit import decisions, editors, erasures, search, ways
from interlock.audit.decision_rows import Row
from interlock.audit.oversight import periods
from interlock.models import AuditEntry, Review
from interlock.protocol.decisions import DecisionType
from interlock.protocol.states import EffectKind, ReviewKind

QUICK_SECONDS = 3


class By(StrEnum):
    ALL = "all"
    REVIEWER = "reviewer"
    TOOL = "tool"
    RULE = "rule"


class Group(NamedTuple):
    by: By
    # Empty for reviews without a tool, or without a rule.
    name: str = ""


class Tag(StrEnum):
    """Each value is also the column of the CSV."""

    REVIEWS = "reviews"
    APPROVED = "approved"
    EDITED = "edited"
    REJECTED = "rejected"
    EXPIRED = "expired"
    OTHER = "other"
    DECIDED = "decided"
    IN_BULK = "in_bulk"
    BY_TOKEN = "by_token"
    BY_GRANT = "by_grant"
    WITHOUT_CARD = "without_card"
    UNRECORDED = "sighting_unknown"
    # What the signs of rubber-stamping are made of. They are only about tool calls.
    JUDGED = "calls_judged"
    UNCHANGED = "approved_unchanged"
    TIMED = "approvals_with_card"
    QUICK = "quick_approvals"
    QUICK_IRREVERSIBLE = "quick_irreversible_approvals"
    BLIND = "approvals_without_card"


_VERDICTS: dict[str, Tag] = {
    DecisionType.APPROVE: Tag.APPROVED,
    DecisionType.EDIT: Tag.EDITED,
    DecisionType.REJECT: Tag.REJECTED,
    "expired": Tag.EXPIRED,
}


@dataclass(frozen=True)
class Case:
    """A closed review, or a call that a grant covered. Its `row` has no effects."""

    row: Row
    is_irreversible: bool

    @cached_property
    def acts(self) -> list[AuditEntry]:
        """What people did: each vote, and the decision."""
        entries = [*self.row.votes, self.row.entry]
        return [each for each in entries if ways.is_act(each) and ways.person_of(each)]

    @property
    def is_granted(self) -> bool:
        return self.row.decision == "granted"

    @property
    def groups(self) -> list[Group]:
        entry = self.row.entry
        people = {entry.actor} if self.is_granted else set(map(ways.person_of, self.acts))
        return [
            Group(By.ALL),
            Group(By.TOOL, entry.tool),
            *(Group(By.RULE, rule) for rule in set(self.row.rules) or [""]),
            *(Group(By.REVIEWER, name) for name in people if name),
        ]

    def acts_in(self, group: Group) -> list[AuditEntry]:
        if group.by != By.REVIEWER:
            return self.acts
        return [each for each in self.acts if ways.person_of(each) == group.name]

    def tags_in(self, group: Group) -> set[Tag]:
        if self.is_granted:
            return {Tag.DECIDED, Tag.BY_GRANT}
        acts = self.acts_in(group)
        sights = {ways.sight_of(each) for each in acts}
        judged = acts if self.row.kind == ReviewKind.TOOL_CALL else []
        approvals = [each for each in judged if each.decision_made == DecisionType.APPROVE]
        times = seconds_of(approvals)
        is_quick = any(seconds < QUICK_SECONDS for seconds in times)
        verdict = _VERDICTS.get(self.row.decision, Tag.OTHER)
        holds = {
            Tag.REVIEWS: True,
            _own_verdict(acts) if group.by == By.REVIEWER else verdict: True,
            Tag.EXPIRED: verdict == Tag.EXPIRED,
            Tag.DECIDED: bool(acts),
            Tag.IN_BULK: any(map(ways.is_bulk, acts)),
            Tag.BY_TOKEN: any(map(ways.is_by_token, acts)),
            Tag.WITHOUT_CARD: ways.Sight.NOT_SHOWN in sights,
            Tag.UNRECORDED: ways.Sight.UNKNOWN in sights,
            Tag.JUDGED: bool(judged),
            Tag.UNCHANGED: bool(judged) and len(approvals) == len(judged),
            Tag.TIMED: bool(times),
            Tag.QUICK: is_quick,
            Tag.QUICK_IRREVERSIBLE: is_quick and self.is_irreversible,
            Tag.BLIND: ways.Sight.NOT_SHOWN in map(ways.sight_of, approvals),
        }
        return {tag for tag, is_so in holds.items() if is_so}


def made_in(act: AuditEntry) -> str:
    """What the person did. An edit that a rule denied is recorded as that rule's rejection."""
    return act.decision_made if act.actor else DecisionType.EDIT.value


def _own_verdict(acts: list[AuditEntry]) -> Tag:
    """One person's strongest objection to a review, whatever others made of it."""
    made = set(map(made_in, acts))
    strongest_first = (DecisionType.REJECT, DecisionType.EDIT, DecisionType.APPROVE)
    return next((_VERDICTS[each] for each in strongest_first if each in made), Tag.OTHER)


def seconds_of(acts: list[AuditEntry]) -> list[float]:
    return [seconds for each in acts if (seconds := ways.seen_seconds(each)) is not None]


def within(period: periods.Period, after: int = 0) -> Iterator[Case]:
    """The oldest first, from the entry that follows `after`."""
    rows = decisions.Filters(**period.filters, show="all").apply()
    for batch in search.in_batches(rows.exclude(action="policy.allowed").filter(seq__gt=after)):
        runs = {entry.run_id for entry in batch}
        ids = {decisions.Member.of(str(entry.facts.get("review_id"))) for entry in batch}
        cast = AuditEntry.objects.filter(run_id__in=runs, action="review.voted")
        cast = cast.alias(review=decisions.Member("review_id")).filter(review__in=ids)
        votes = defaultdict(list)
        for vote in editors.marked(cast).order_by("seq"):
            votes[str(vote.facts.get("review_id"))].append(vote)
        erasures.prefetch(itertools.chain(batch, *votes.values()))
        final = Review.objects.filter(run__in=runs - {None}, effect_kind=EffectKind.IRREVERSIBLE)
        irreversible = set(map(str, final.values_list("pk", flat=True)))
        for entry in batch:
            review_id = str(entry.facts.get("review_id"))
            row = Row(entry, vars(entry)["verdict"], votes[review_id], [])
            yield Case(row, review_id in irreversible)


def behind(period: periods.Period, group: Group, tag: Tag, after: int = 0) -> Iterator[Case]:
    """The decisions that one figure counts."""
    for case in within(period, after):
        if group in case.groups and tag in case.tags_in(group):
            yield case
