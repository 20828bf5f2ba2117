"""The auditor's three charts, over the entries that the filters show."""

from dataclasses import dataclass
from datetime import date, timedelta

from django.db.models import Count, F, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import TruncDate
from django.utils import timezone

from interlock.audit import editors
from interlock.models import AuditEntry

DAYS = 14
# So that the page takes no longer as the trail grows.
MOST = 5000
_TOOLS = 5
# Each label, with the seconds that a wait must stay under.
_WAITS = {"under 1 min": 60, "under 10 min": 600, "under 1 h": 3600, "under 1 day": 86400}
# Not a cast to json, which fails on a row that has an escaped NUL anywhere.
# Nor a pattern with a group, which is slow.
_LAST = """rtrim(split_part(right(detail, 40), '"waited_seconds":', -1), '}')"""
_WAITED = RawSQL(f"CASE WHEN {_LAST} ~ '^[0-9]+$' THEN {_LAST}::numeric END", [])
# An edit that closes its review is both a vote and a decision, and is counted once.
_REVIEW = RawSQL("""substring(detail from '"review_id":"[^"]*')""", [])


@dataclass(frozen=True)
class Figures:
    per_day: list[tuple[date, int]]
    waits: list[tuple[str, int]]
    # Tool, rejections and edits.
    by_tool: list[tuple[str, int, int]]


def figures(entries: QuerySet[AuditEntry]) -> Figures:
    """For the `DAYS` that end with the latest decision shown, and the latest `MOST` of those."""
    decided = entries.filter(action="review.decided")
    # An edit that needs other people's approval is on record as its editor's vote.
    edit_votes = entries.filter(editors.decided_as("edit"), action="review.voted")
    oldest = list(decided.order_by("-seq").values_list("seq", flat=True)[MOST - 1 : MOST])
    recent = entries.filter(seq__gte=oldest[0]) if oldest else entries
    newest = (rows.order_by("-seq").values_list("at", flat=True) for rows in (decided, edit_votes))
    latest = max(filter(None, (times.first() for times in newest)), default=timezone.now())
    days = [timezone.localdate(latest) - timedelta(back) for back in reversed(range(DAYS))]
    start = timezone.localtime(latest).replace(hour=0, minute=0, second=0, microsecond=0)
    recent = recent.filter(at__gte=start - timedelta(DAYS - 1))
    decided = recent.filter(action="review.decided")

    counts = dict(decided.values_list(TruncDate("at")).annotate(Count("seq")))
    under = {label: Count("seq", filter=Q(waited__lt=limit)) for label, limit in _WAITS.items()}
    totals = decided.annotate(waited=_WAITED).aggregate(
        **{f"under_{n}": count for n, count in enumerate(under.values())}, all=Count("seq")
    )
    running = [0, *totals.values()]
    changed = recent.filter(
        Q(decision="reject") | editors.decided_as("edit"),
        action__in=["review.decided", "review.voted"],
    )
    by_tool = (
        changed.exclude(tool="")
        .values_list("tool")
        .annotate(
            rejected=Count("seq", filter=Q(decision="reject")),
            edited=Count(_REVIEW, distinct=True, filter=Q(decision="edit")),
        )
        .order_by((F("rejected") + F("edited")).desc(), "tool")
    )
    return Figures(
        per_day=[(day, counts.get(day, 0)) for day in days],
        waits=[(label, running[n + 1] - running[n]) for n, label in enumerate([*_WAITS, "longer"])],
        by_tool=list(by_tool[:_TOOLS]),
    )
