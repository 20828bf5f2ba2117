"""A chart counts the rows that the filters show."""

from datetime import UTC, date, datetime, timedelta

import pytest

from interlock.audit import charts, decisions, search, trail
from interlock.models import AuditEntry
from interlock.protocol.states import Owner
from tests.audit.test_editors import TWO, act
from tests.governance.test_rulings import waiting

FIRST = date(2020, 1, 15)


def decided(days_later=0, action="review.decided", tool="pay", decision="reject", **detail):
    """With a time of its own, and so with no valid hash."""
    entry = trail.record("policy.loaded", owner=Owner.POLICY)
    entry.seq, entry.action, entry.tool, entry.decision = entry.seq + 1, action, tool, decision
    entry.at = datetime(*FIRST.timetuple()[:3], 12, tzinfo=UTC) + timedelta(days_later)
    entry.detail = detail
    AuditEntry.objects.bulk_create([entry])


@pytest.mark.parametrize(
    ("days", "unit"), [(0, "day"), (40, "day"), (200, "week"), (900, "month"), (2000, "year")]
)
def test_the_bars_add_up_to_the_rows_over_any_range(people, days, unit):
    for later in -1, 0, days // 2, days, days + 1:
        decided(later)
    filters = decisions.Filters(since=str(FIRST), until=str(FIRST + timedelta(days)))
    chart = charts.of_decisions(filters).over_time
    assert (chart.total, chart.unit) == (filters.apply().count(), unit) == (3, unit)
    assert (chart.bars[0][0], chart.last) == (FIRST, FIRST + timedelta(days))
    assert charts.of_decisions(decisions.Filters(since="1001-01-01")).over_time.total == 5


def test_only_a_chart_without_a_first_day_is_cut_and_it_says_so(client, people, monkeypatch):
    monkeypatch.setattr(charts, "MOST", 2)
    for _ in range(3):
        act(people, waiting(people, ""), ("rosa", "reject"))
    client.force_login(people.aldo)
    cut = client.get("/decisions")
    assert "the latest 2." in cut.text
    since = cut.context["charts"].over_time.all_since
    assert f'<a href="?since={since}">Chart all' in cut.text
    assert "3 in all" in client.get(f"/decisions?since={since}").text


def test_every_row_is_in_the_chart_of_waits(people):
    decided(answer={"waited_seconds": 500}, waited_seconds=3)
    decided(waited_seconds=60)
    decided(waited_seconds=86400)
    decided(action="review.expired", decision="")
    waits = charts.of_decisions(decisions.Filters()).waits
    assert [count for _, count in waits] == [1, 1, 0, 0, 1, 1]


def test_tools_past_the_fifth_are_counted_together(people):
    for tool in "abcdefgg":
        decided(tool=tool)
    decided(tool="a", decision="edit")
    decided(tool="a", decision="approve")
    assert charts.of_decisions(decisions.Filters()).by_tool == [
        ("a", 1, 1),
        ("g", 2, 0),
        *((tool, 1, 0) for tool in "bcd"),
        ("", 2, 0),
    ]


def test_the_charts_of_events_count_votes_too(people):
    act(people, waiting(people, TWO), ("rosa", "approve"), ("remy", "approve"))
    found = charts.of_events(search.Filters(decision="approve"))
    assert found.by_action == [("review.voted", 2), ("review.decided", 1)]
    assert (found.over_time.total, found.by_owner) == (3, [("human", 3)])
