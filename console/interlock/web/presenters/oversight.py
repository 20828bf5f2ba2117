"""The oversight report's figures in words, each with the address of the decisions behind it."""

from dataclasses import dataclass
from urllib.parse import urlencode

from django.urls import reverse

from interlock.audit import decisions, ways
from interlock.audit.oversight import cases
from interlock.audit.oversight.cases import QUICK_SECONDS, By, Case, Group, Tag
from interlock.audit.oversight.figures import Tally
from interlock.audit.oversight.periods import Period
from interlock.models import AuditEntry
from interlock.protocol.decisions import VERDICTS, DecisionType

COUNTS = {
    Tag.REVIEWS: "Reviews",
    Tag.APPROVED: "Approved",
    Tag.EDITED: "Edited",
    Tag.REJECTED: "Rejected",
    Tag.EXPIRED: "Expired",
    Tag.OTHER: "Other",
}
SHARES = {
    Tag.IN_BULK: "In bulk",
    Tag.BY_TOKEN: "By token",
    Tag.BY_GRANT: "By grant",
    Tag.WITHOUT_CARD: "No card",
}
# The title of the list behind each figure.
TITLES = {
    **COUNTS,
    Tag.OTHER: "Answered, settled or withdrawn",
    Tag.IN_BULK: "Decided in bulk",
    Tag.BY_TOKEN: "Decided with a token",
    Tag.BY_GRANT: "Approved by a grant",
    Tag.WITHOUT_CARD: "Decided with no card shown",
    Tag.UNRECORDED: "Decided before sightings were recorded",
    Tag.UNCHANGED: "Approved unchanged",
    Tag.QUICK: f"Approved in under {QUICK_SECONDS} s",
    Tag.QUICK_IRREVERSIBLE: f"Irreversible, and approved in under {QUICK_SECONDS} s",
    Tag.BLIND: "Approved with no card shown",
}
_NAMELESS = {By.ALL: "All", By.TOOL: "Questions and breakpoints", By.RULE: "No rule"}


@dataclass(frozen=True)
class Cell:
    label: str
    count: int
    words: str
    address: str


@dataclass(frozen=True)
class Line:
    group: Group
    name: str
    counts: list[Cell]
    median: str
    shares: list[Cell]


def name_of(group: Group) -> str:
    return group.name or _NAMELESS.get(group.by, "")


def address(period: Period, group: Group, tag: Tag) -> str:
    query = period.filters | {"by": group.by, "name": group.name, "only": tag}
    return f"{reverse('oversight_decisions')}?{urlencode(query)}"


def line(period: Period, tally: Tally) -> Line:
    def cell(tag: Tag, label: str, words: str) -> Cell:
        return Cell(label, tally.counts[tag], words, address(period, tally.group, tag))

    median = tally.median_seconds
    return Line(
        tally.group,
        name_of(tally.group),
        [cell(tag, label, f"{tally.counts[tag]:,}") for tag, label in COUNTS.items()],
        "" if median is None else ways.duration(median),
        [cell(tag, label, _percent(tally.share(tag))) for tag, label in SHARES.items()],
    )


def _percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return ""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def listed(case: Case) -> tuple[AuditEntry, str, list[str]]:
    """Its entry, its verdict, and what each person did."""
    verdict = decisions.VERDICTS.get(case.row.decision, case.row.decision)
    if case.is_granted:
        return case.row.entry, verdict, [f"{case.row.entry.actor} gave the grant"]
    return case.row.entry, verdict, [_act(each) for each in case.acts]


def _act(entry: AuditEntry) -> str:
    made = cases.made_in(entry)
    did = "edited" if made == DecisionType.EDIT else VERDICTS.get(made, "decided")
    said = f"{ways.person_of(entry)} {did} {ways.in_words(entry)}".strip()
    if (seconds := ways.seen_seconds(entry)) is not None:
        return f"{said}, {ways.duration(seconds)} after seeing the card"
    return f"{said}, with no card shown" if ways.sight_of(entry) == ways.Sight.NOT_SHOWN else said
