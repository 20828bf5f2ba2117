"""Both tables mark what was erased, and still say who decided what, and when."""

import csv
import io

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from interlock.accounts.people import create_token
from interlock.audit import decisions, exporting, search
from interlock.models import AuditEntry
from interlock.protocol.endings import Succeeded
from interlock.runs import lifecycle, undoing
from tests.audit.test_decisions import carry_out, listed
from tests.audit.test_editors import TWO, act
from tests.audit.test_erasure import erase
from tests.governance.test_rulings import waiting
from tests.support import rows, store_tables


@pytest.fixture
def client(client, people):
    store_tables.create()
    client.force_login(people.aldo)
    client.defaults["HTTP_X_API_KEY"] = create_token("aldo")
    return client


def pay(people):
    review = act(people, waiting(people, TWO), ("rosa", 5), ("remy", "approve"))
    attempt = rows.claim(review.run)[0]
    carry_out(attempt, amount=5)
    rows.end(attempt, Succeeded({}))
    return review


def spreadsheet(people, table):
    lines = exporting.export(person=people.aldo, filters=table.Filters(), format="csv")
    return list(csv.DictReader(io.StringIO("".join(lines).removeprefix("\ufeff"))))


def test_an_erased_decision_loses_only_its_arguments(client, people):
    review, _ = pay(people), pay(people)
    before, other = client.get("/api/v1/decisions").json()["items"]
    erasure = erase(people, review)

    gone = dict.fromkeys(["proposed_args", "approved_args", "edited_args"])
    gone["erased_by"] = erasure.seq
    assert client.get("/api/v1/decisions").json()["items"] == [before | gone, other]
    assert [row.review_id for row in listed(q="erased rosa")] == [str(review.pk)]
    page = client.get("/decisions?q=erased").text
    for words in (
        f'erased by <a href="/audit/{erasure.seq}">',
        "Edited by</span> rosa",
        "Approved by</span> rosa, remy",
        "<p>the rule</p>",
        "Succeeded",
    ):
        assert page.count(words) == 1, words
    names = ("erased_by", "approved_args", "approvers")
    assert [[row[name] for name in names] for row in spreadsheet(people, decisions)] == [
        [str(erasure.seq), "", "rosa, remy"],
        ["", '{"amount": 5}', "rosa, remy"],
    ]


def test_a_call_that_only_its_arguments_led_to_is_not_said_to_be_missing(client, people):
    [review] = rows.waiting(people.otto, rows.call(key=""))
    attempt = rows.claim(act(people, review, ("rosa", "approve")).run)[0]
    carry_out(attempt, key="own")
    rows.end(attempt, Succeeded({}))
    erase(people, review)
    assert "No longer known" in client.get("/decisions").text


def test_erased_entries_are_marked_and_counted(client, people):
    review, _ = pay(people), pay(people)
    erasure = erase(people, review)
    erased = sorted(map(int, erasure.detail["entries"]))

    items = client.get("/api/v1/audit?limit=1000").json()["items"]
    assert [item["seq"] for item in items if item["erased_by"] == erasure.seq] == erased
    assert [int(row["seq"]) for row in spreadsheet(people, search) if row["erased_by"]] == erased
    found = search.Filters(q="erased").apply().order_by("seq")
    assert [entry.seq for entry in found] == [*erased, erasure.seq]
    assert client.post("/api/v1/audit/verify").json()["erased"] == len(erased)
    page = client.get("/audit").text
    assert page.count('<span class="tag">erased</span>') == len(erased)
    assert "remy approved transfer, as edited by rosa" in page
    assert f"{len(erased)} of {AuditEntry.objects.count()} entries erased" in page


@pytest.mark.parametrize(
    "path",
    ["/decisions", "/audit", "/api/v1/decisions", "/api/v1/audit"],
)
def test_more_erasures_take_no_more_queries(client, people, path):
    def queries_after_an_erasure():
        erase(people, pay(people))
        with CaptureQueriesContext(connection) as queries:
            assert "rosa" in client.get(path).text
        return len(queries)

    # The first request also fills caches.
    _, fewer, more = (queries_after_an_erasure() for _ in range(3))
    assert more == fewer


def test_an_erased_compensation_says_so_in_place_of_its_arguments(client, people):
    review = pay(people)
    undo = undoing.compensate(person=people.otto, effect_id=review.run.effects.get().pk)
    rows.end(rows.claim(undo)[0], Succeeded({}))
    erase(people, review)
    page = client.get(f"/threads/{undo.thread_id}").text
    assert 'Undo <span class="mono">transfer</span> <span class="hint">Erased</span>' in page


def test_no_page_says_that_an_erased_call_had_no_arguments(client, people):
    review = pay(people)
    erase(people, review)
    client.force_login(people.ana)
    for path in (
        f"/effects/{review.run.effects.get().pk}/compensate",
        f"/reviews/bulk?type=approve&chosen={review.pk}",
    ):
        page = client.get(path).text
        assert ("been erased" in page, "no arguments" in page) == (True, False), path


def test_an_erased_question_is_left_out_of_the_timeline(client, people):
    [review] = rows.waiting(people.otto, rows.question())
    lifecycle.cancel_run(person=people.otto, run_id=review.run_id, reason="")
    assert "<dt>question</dt>" in client.get(f"/runs/{review.run_id}").text
    erase(people, review)
    assert "<dt>question</dt>" not in client.get(f"/runs/{review.run_id}").text


def test_a_draft_is_not_tried_on_erased_calls(client, people):
    review, _ = pay(people), pay(people)
    erase(people, review)
    draft = '[[rules]]\nname = "new"\ntool = "transfer"\nwhen = "args.amount > 1"\nthen = "deny"'
    assert "1 of 1 call would have changed" in client.post("/rules/draft", {"text": draft}).text
