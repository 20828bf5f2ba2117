"""The auditor's charts. Each counts the rows that the filters show, and no others."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Count, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import TruncDate
from django.utils import timezone

from interlock.audit import decisions, search
from interlock.models import AuditEntry
from interlock.protocol.decisions import DecisionType

# Without a first day, only the latest rows count, so that a page takes no longer as a trail grows.
MOST = 5000
_FEWEST_DAYS = 14
# Each unit of time, with the most days that a chart in it may span.
_UNITS = {"day": 62, "week": 430, "month": 1830}
_MOST_NAMES = 5
# Each label, with the seconds that a wait must stay under.
_WAITS = {"under 1 min": 60, "under 10 min": 600, "under 1 h": 3600, "under 1 day": 86400}
# Not a cast to json, which fails on a row that has an escaped NUL anywhere.
# Nor a pattern with a group, which is slow.
_LAST = """btrim(split_part(right(detail, 40), '"waited_seconds":', -1), ' }')"""
_WAIT = RawSQL(
    f"CASE WHEN {_LAST} ~ '^[0-9]+$' THEN width_bucket({_LAST}::numeric, %s::numeric[]) END",
    [list(_WAITS.values())],
)


@dataclass(frozen=True)
class OverTime:
    unit: str
    # The first day of each bar, and its count.
    bars: list[tuple[date, int]]
    last: date
    # Where rows were left out, the day of the earliest.
    all_since: date | None

    @property
    def total(self) -> int:
        return sum(count for _, count in self.bars)

    @property
    def highest(self) -> int:
        return max(count for _, count in self.bars)


@dataclass(frozen=True)
class OfDecisions:
    over_time: OverTime
    waits: list[tuple[str, int]]
    # Tool, rejections and edits. No name stands for all the other tools.
    by_tool: list[tuple[str, int, int]]

    @property
    def most_changed(self) -> int:
        return max((rejected + edited for _, rejected, edited in self.by_tool), default=1)


@dataclass(frozen=True)
class OfEvents:
    over_time: OverTime
    by_action: list[tuple[str, int]]
    by_owner: list[tuple[str, int]]


def of_decisions(filters: decisions.Filters) -> OfDecisions:
    over_time, groups = _count(filters, "verdict", "tool", _WAIT)
    waits: Counter[int | None] = Counter()
    rejected, edited = Counter[str](), Counter[str]()
    for verdict, tool, wait, count in groups:
        waits[wait] += count
        if verdict == DecisionType.REJECT:
            rejected[tool] += count
        elif verdict == DecisionType.EDIT:
            edited[tool] += count
    tools = _leading(rejected + edited)
    by_tool = [(tool, rejected.pop(tool, 0), edited.pop(tool, 0)) for tool in tools]
    if rejected or edited:
        by_tool.append(("", rejected.total(), edited.total()))
    by_wait = [(label, waits[place]) for place, label in enumerate([*_WAITS, "longer"])]
    if waits[None]:
        by_wait.append(("nobody decided", waits[None]))
    return OfDecisions(over_time, by_wait, by_tool)


def of_events(filters: search.Filters) -> OfEvents:
    over_time, groups = _count(filters, "action", "owner")
    actions, owners = Counter[str](), Counter[str]()
    for action, owner, count in groups:
        actions[action] += count
        owners[owner] += count
    by_action = [(action, actions.pop(action)) for action in _leading(actions)]
    if actions:
        by_action.append(("others", actions.total()))
    return OfEvents(over_time, by_action, owners.most_common())


def _leading(counts: Counter[str]) -> list[str]:
    return sorted(filter(None, counts), key=lambda name: (-counts[name], name))[:_MOST_NAMES]


def _count(filters: search.Filters, *by: str | RawSQL) -> tuple[OverTime, list[list[Any]]]:
    """The rows over time, and each set of values of `by` with its count."""
    rows, all_since = filters.apply(), None
    if not filters.since:
        rows, all_since = _latest(rows)
    days: Counter[date] = Counter()
    groups = []
    for day, *group in rows.values_list(TruncDate("at"), *by).annotate(Count("seq")):
        days[day] += group[-1]
        groups.append(group)
    first, last = _span(filters, days)
    unit = next((unit for unit, most in _UNITS.items() if (last - first).days < most), "year")
    bars = {
        max(first, _start(unit, first + timedelta(n))): 0 for n in range((last - first).days + 1)
    }
    for day, count in days.items():
        bars[max(first, _start(unit, day))] += count
    return OverTime(unit, list(bars.items()), last, all_since), groups


def _latest(rows: QuerySet[AuditEntry]) -> tuple[QuerySet[AuditEntry], date | None]:
    left_out = rows.order_by("-seq").values_list("seq", flat=True)[MOST:].first()
    if left_out is None:
        return rows, None
    earliest = AuditEntry.objects.values_list("at", flat=True).earliest("seq")
    return rows.filter(seq__gt=left_out), timezone.localdate(earliest)


def _span(filters: search.Filters, days: Counter[date]) -> tuple[date, date]:
    """The range that was asked for, less the future and any years before the first row."""
    today = timezone.localdate()
    last = max(days, default=today)
    if filters.until:
        last = max(last, min(search.day_in("until", filters.until), today))
    first = min(days, default=last)
    if filters.since:
        since = search.day_in("since", filters.since)
        if 0 <= (first - since).days < _UNITS["month"]:
            return since, last
    return min(first, last - timedelta(_FEWEST_DAYS - 1)), last


def _start(unit: str, day: date) -> date:
    match unit:
        case "week":
            return day - timedelta(day.weekday())
        case "month":
            return day.replace(day=1)
        case "year":
            return day.replace(month=1, day=1)
    return day
