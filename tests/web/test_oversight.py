"""The oversight report's page, the lists behind its figures, and its CSV."""

import csv
import html
import io
import re
from datetime import UTC, datetime

import pytest
from asgiref.sync import async_to_sync
from django.db import connection
from django.test.utils import CaptureQueriesContext

from interlock.audit import search
from interlock.models import AuditEntry, Person
from interlock.protocol.origins import Via
from interlock.web import pages
from tests.audit.test_oversight import erase
from tests.support import rows
from tests.support.oversight import TWO, asked, carry_out, decide, resume
from tests.web.test_damaged_trail import change

NEXT = re.compile(r'"(\?[^"]*cursor=\d+)"')


@pytest.fixture(autouse=True)
def auditor(client, people):
    client.force_login(people.aldo)


def download(client, query=""):
    async def read(response):
        return b"".join([chunk async for chunk in response.streaming_content])

    response = client.post(f"/oversight/export?{query}")
    assert "interlock-oversight-" in response["Content-Disposition"]
    return list(csv.DictReader(io.StringIO(async_to_sync(read)(response).decode("utf-8-sig"))))


def entries_on(page):
    return [int(seq) for seq in re.findall(r'href="/audit/(\d+)"', page)]


def add_some(people):
    review = decide(people.rosa, asked(people, TWO), 5, after=300)
    erase(people, resume(decide(people.remy, review, after=500), amount=5))
    resume(decide(people.rosa, asked(people), bulk=True))
    decide(people.remy, asked(people, tool="wire"), "reject", via=Via.API)


def test_an_empty_period_has_a_report_that_claims_no_compliance(client):
    page = client.get("/oversight").text
    assert "None is on record for this period" in page
    assert "no claim of compliance" in page
    assert [(row["section"], row["reviews"]) for row in download(client)] == [("all", "0")]


def test_each_count_links_to_as_many_decisions(client, people):
    add_some(people)
    links = re.findall(r'href="(/oversight/decisions[^"]+)">(\d+)<', client.get("/oversight").text)
    assert len(links) > 15
    for address, count in links:
        assert len(entries_on(client.get(html.unescape(address)).text)) == int(count), address
    edits = client.get("/oversight/decisions?by=reviewer&name=rosa&only=edited").text
    assert "rosa edited in the console, 5 min after seeing the card" in edits
    assert "remy approved in the console, 8 min after seeing the card" in edits


@pytest.mark.parametrize(
    ("path", "action"),
    [("/oversight/decisions", "review.decided"), ("/oversight/unseen", "effect.started")],
)
def test_a_list_goes_on_across_pages_and_batches(client, people, monkeypatch, path, action):
    monkeypatch.setattr(pages, "PAGE_SIZE", 3)
    monkeypatch.setattr(search, "_BATCH", 2)
    for _ in range(5):
        resume(decide(people.rosa, asked(people), bulk=True))
    first = client.get(path).text
    second = client.get(path + html.unescape(NEXT.search(first)[1])).text
    expected = AuditEntry.objects.filter(action=action).order_by("seq")
    assert entries_on(first) + entries_on(second) == [each.seq for each in expected]
    assert not NEXT.search(second)


def test_the_queries_do_not_grow_with_the_decisions(client, people):
    def count():
        with CaptureQueriesContext(connection) as queries:
            assert client.get("/oversight").status_code == 200
            download(client)
        return len(queries)

    add_some(people)
    count()
    few = count()
    for _ in range(2):
        add_some(people)
    assert count() == few


def test_the_csv_has_the_figures_and_the_unseen_calls_and_is_on_record(client, people):
    add_some(people)
    found = {(row["section"], row["name"]): row for row in download(client, "since=2020-01-01")}
    columns = ("reviews", "approved", "edited", "rejected", "in_bulk_share", "median_seconds")
    assert [found["all", ""][name] for name in columns] == ["3", "1", "1", "1", "0.3333", "300.0"]
    assert [found["reviewer", "remy"][name] for name in columns] == [*"2101", "0.0", "500.0"]
    assert found["unseen_call", "transfer"]["finding"] == "Approved by rosa on the bulk page"
    entry = AuditEntry.objects.get(action="oversight.exported")
    assert (entry.actor, entry.detail["period"]["since"]) == ("aldo", "2020-01-01")


def test_a_tools_name_stays_text_on_the_page_and_in_a_spreadsheet(client, people):
    name = '=1+1,"<b>x</b>'
    decide(people.rosa, asked(people, tool=name))
    carry_out(rows.running(people.otto), tool=name)
    for path in "/oversight", "/oversight/decisions", "/oversight/unseen":
        page = client.get(path).text
        assert ("&lt;b&gt;x" in page, "<b>x" in page) == (True, False)
    named = [row["name"] for row in download(client) if row["section"] in ("tool", "unseen_call")]
    assert named == [f"'{name}"] * 2


def test_days_are_those_of_the_auditors_time_zone(client, people):
    resume(decide(people.rosa, asked(people)))
    connection.check_constraints()
    change(None, at=datetime(2026, 3, 1, 23, 30, tzinfo=UTC))
    Person.objects.filter(pk=people.aldo.pk).update(time_zone="Asia/Tokyo")
    for day, count in ("2026-03-01", 0), ("2026-03-02", 1), ("2026-03-03", 0):
        found = download(client, f"since={day}&until={day}")
        [whole] = [row for row in found if row["section"] == "all"]
        assert (whole["reviews"], whole["time_zone"]) == (str(count), "Asia/Tokyo")
        assert [row["section"] for row in found].count("unseen_call") == count


def test_figures_from_a_changed_entry_come_with_a_warning(client, people):
    decide(people.rosa, asked(people))
    assert "Do not rely" not in client.get("/oversight").text
    connection.check_constraints()
    change(AuditEntry.objects.get(action="review.decided").seq, actor="remy")
    assert "Do not rely on these figures" in client.get("/oversight").text
    assert download(client)[0]["section"] == "damage"


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("since=x", "This is not a date"),
        ("until=2030-02-30", "This is not a date"),
        ("until=9999-12-31", "This is not a date"),
        ("until=0001-01-01", "This is not a date"),
        ("since=1/2/2030", "either number could be the month"),
        ("since=2030-01-02&until=2030-01-01", "The first day is after the last"),
    ],
)
def test_a_bad_date_is_explained_and_exports_nothing(client, query, problem):
    answers = [client.get(f"/oversight{path}?{query}") for path in ("", "/decisions", "/unseen")]
    for answer in *answers, client.post(f"/oversight/export?{query}"):
        assert (answer.status_code, problem in answer.text) == (422, True)
    assert not AuditEntry.objects.filter(action="oversight.exported").exists()


@pytest.mark.parametrize("query", ["by=x", "only=x", "cursor=x", "cursor=" + "9" * 30])
def test_a_list_that_the_report_does_not_have_is_refused(client, query):
    assert client.get(f"/oversight/decisions?{query}").status_code == 422


def test_the_farthest_dates_have_a_report(client):
    assert client.get("/oversight?since=1001-01-01&until=9999-12-30").status_code == 200
