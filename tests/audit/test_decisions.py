"""Each closed review is one row, which says who let the call happen and what came of it."""

import csv
import io
import json

import pytest
from django.db import connection

from interlock.accounts.people import create_token
from interlock.audit import decision_rows, decisions, exporting
from interlock.governance.calls import guard, journal, refusals
from interlock.governance.reviews import deciding, expiry
from interlock.models import AuditEntry, Review, Run, Thread
from interlock.protocol.endings import Paused
from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Finish
from interlock.runs import lifecycle
from tests.audit.test_editors import ONE, TWO, act
from tests.audit.test_exports import check
from tests.governance import test_grants
from tests.governance.test_rulings import pass_deadline, waiting
from tests.support import rows
from tests.web.test_damaged_trail import MARK, change


def listed(**filters):
    return list(decision_rows.in_order(decisions.Filters(**filters).apply()))


def verdicts(**filters):
    return [row.decision for row in listed(**filters)]


def carry_out(attempt, status=EffectStatus.SUCCEEDED, **call):
    started = guard.begin(attempt, rows.begin(**call))
    result = ("json", b'"paid"') if status == EffectStatus.SUCCEEDED else None
    journal.finish(attempt, Finish(effect_id=started.effect_id, status=status, result=result))


@pytest.fixture
def paid(people):
    """rosa lowers the amount, remy approves that, and the tool runs."""
    review = act(people, waiting(people, TWO), ("rosa", 5), ("remy", "approve"))
    carry_out(rows.claim(review.run)[0], amount=5)
    return review


def test_the_api_has_one_item_for_an_approval_by_two(client, people, paid):
    waiting(people, TWO)
    [item] = client.get("/api/v1/decisions", headers={"x-api-key": create_token("aldo")}).json()[
        "items"
    ]
    assert item == {
        "seq": AuditEntry.objects.get(action="review.decided").seq,
        "at": item["at"],
        "review_id": str(paid.pk),
        "run_id": str(paid.run_id),
        "agent": "billing",
        "tool": "transfer",
        "kind": "tool_call",
        "decision": "edit",
        "actor": "remy",
        "proposed_args": {"amount": 900},
        "approved_args": {"amount": 5},
        "edited_args": {"amount": 5},
        "edited_by": "rosa",
        "approvers": ["rosa", "remy"],
        "rules": ["the rule"],
        "message": "",
        "question": None,
        "answer": None,
        "outcome": "succeeded",
        "unused": None,
        "erased_by": None,
        "damage": "",
    }


def test_the_api_pages_through_the_decisions_oldest_first(client, people):
    closed = [str(act(people, waiting(people, ""), ("rosa", "reject")).pk) for _ in range(3)]
    path, headers = "/api/v1/decisions?limit=2", {"x-api-key": create_token("aldo")}
    first = client.get(path, headers=headers).json()
    second = client.get(f"{path}&cursor={first['next_cursor']}", headers=headers).json()
    assert [item["review_id"] for item in first["items"] + second["items"]] == closed
    assert client.get(f"{path}&since=x", headers=headers).status_code == 422


def test_an_auditor_lands_on_the_row_and_it_links_to_its_evidence(client, people, paid):
    client.force_login(people.aldo)
    page = client.get("/", follow=True).text
    closing = AuditEntry.objects.get(action="review.decided")
    for words in (
        f'href="/audit/{closing.seq}"',
        "<del><bdi>900</bdi></del> <ins><bdi>5</bdi></ins>",
        "Edited by</span> rosa",
        "Approved by</span> rosa, remy",
        "<p>the rule</p>",
        "Succeeded",
    ):
        assert page.count(words) == 1, words


def test_a_row_outlives_its_thread(paid):
    Review.objects.all().delete()
    Thread.objects.all().delete()
    [row] = listed()
    assert (row.edited_by, row.approvers, row.outcome) == ("rosa", ["rosa", "remy"], "succeeded")


@pytest.mark.parametrize("ending", ["reject", "expired", "withdrawn"])
def test_an_edit_that_never_ran_keeps_its_editor_and_has_no_outcome(people, ending):
    review = act(people, waiting(people, TWO + '\nexpires_after = "1h"'), ("rosa", 5))
    if ending == "reject":
        act(people, review, ("remy", "reject"))
    elif ending == "expired":
        pass_deadline(review)
        expiry.enforce()
    else:
        lifecycle.cancel_run(person=people.otto, run_id=review.run_id, reason="")
    for filters in {"decision": ending}, {"q": ending}, {"actor": "Rosa"}, {"q": "rosa"}:
        [row] = listed(**filters)
        assert (row.decision, row.edited_by, row.approvers) == (ending, "rosa", ["rosa"])
        assert (row.approved_args, row.outcome) == (None, None)
    assert listed(actor="ana") == listed(decision="edit") == []


@pytest.mark.parametrize(
    ("rule", "steps"),
    [
        (TWO, [("rosa", 5000), ("remy", "reject")]),
        ('when = "args.amount > 1000"\nthen = "deny"', [("rosa", 5000)]),
    ],
)
def test_an_edit_that_was_turned_down_shows_in_its_row_and_evidence(client, people, rule, steps):
    act(people, waiting(people, rule), *steps)
    [row] = listed()
    assert (row.decision, row.edited_args, row.approved_args) == ("reject", {"amount": 5000}, None)
    client.force_login(people.aldo)
    assert "<del><bdi>900</bdi></del> <ins><bdi>5000</bdi></ins>" in client.get("/decisions").text
    evidence = client.get(f"/audit/{row.entry.seq}").text
    assert "5000" in evidence.partition("What rosa changed")[2].partition("</section>")[0]


def test_a_person_with_many_votes_is_found_the_same_way(people, paid, monkeypatch):
    act(people, waiting(people, ONE), ("remy", "approve"))
    monkeypatch.setattr(decisions, "_FEW_VOTES", 0)
    assert verdicts(actor="rosa") == ["edit"]


def test_an_argument_cannot_pass_for_an_edit(people):
    [review] = rows.waiting(people.otto, rows.call(args={"amount": 1, "edited_by": "remy"}))
    act(people, review, ("rosa", "approve"))
    assert [(row.decision, row.edited_by) for row in listed()] == [("approve", None)]


def test_what_a_grant_or_a_rule_let_through_is_one_filter_away(people):
    attempt = test_grants.granted(people)
    assert test_grants.is_covered(attempt, test_grants.call(2))
    carry_out(attempt, key="pay-2", amount=2)
    rows.set_rule('then = "allow"')
    allowed = rows.running(people.otto)
    refusals.answer(allowed, [rows.call()])
    # The guard judges it again, since its arguments are no longer those that the gate saw.
    carry_out(allowed, EffectStatus.FAILED, amount=7)
    assert AuditEntry.objects.filter(action="policy.allowed").count() == 2

    assert verdicts() == ["approve"]
    assert verdicts(show="all") == ["approve", "granted", "allowed"]
    [by_grant], [by_rule] = listed(show="grants"), listed(show="rules")
    assert (by_grant.approvers, by_grant.outcome) == (["rosa"], "succeeded")
    assert (by_rule.approvers, by_rule.rules, by_rule.outcome) == ([], ["the rule"], "failed")
    assert (by_rule.approved_args, verdicts(decision="allowed")) == ({"amount": 7}, ["allowed"])


def test_with_masks_a_call_that_a_rule_allowed_still_has_its_arguments(client, people):
    rows.set_rule('then = "allow"')
    attempt = rows.running(people.otto)
    Run.objects.update(masks={"charge": ["card"]})
    attempt.run.refresh_from_db()
    carry_out(attempt, amount=4711)
    [row] = listed(show="rules")
    assert row.entry.facts["args"].startswith("[digest:")
    assert (row.proposed_args, row.approved_args) == ({"amount": 4711}, {"amount": 4711})
    assert row.damage == ""
    client.force_login(people.aldo)
    assert "<bdi>4711</bdi>" in client.get("/decisions?show=rules").text
    evidence = client.get(f"/audit/{row.entry.seq}").text
    assert ("only their digest" in evidence, ">None.<" in evidence) == (True, False)


def test_a_call_that_the_code_makes_itself_after_asking_has_its_outcome(people):
    [review] = rows.waiting(people.otto, rows.call(key=""))
    act(people, review, ("rosa", "approve"))
    attempt = rows.claim(review.run)[0]
    carry_out(attempt, EffectStatus.FAILED, key="other", amount=1)
    assert listed()[0].outcome is None
    carry_out(attempt, key="own")
    assert listed()[0].outcome == "succeeded"


def test_a_settled_outcome_is_a_row_and_completes_that_of_the_approval(people):
    review = act(people, waiting(people, ""), ("rosa", "approve"))
    attempt = rows.claim(review.run)[0]
    carry_out(attempt, EffectStatus.UNKNOWN)
    assert (verdicts(q="unknown"), listed()[0].outcome) == (["approve"], "unknown")
    card = rows.end(attempt, Paused([])).reviews.get(status="pending")
    act(people, card, ("otto", "happened"))
    assert [(row.decision, row.outcome) for row in listed()] == [
        ("approve", "succeeded"),
        ("happened", "succeeded"),
    ]
    assert verdicts(q="settled by otto") == ["happened"]
    assert verdicts(q="succeeded") == ["approve", "happened"]


def test_search_finds_the_words_of_a_row(people, paid):
    review = waiting(people, TWO)
    body = {"type": "approve", "message": "Checked with Zoë"}
    deciding.decide(person=people.ana, review_id=review.pk, body=body)
    act(people, review, ("remy", "reject"))
    for search, found in {
        "rejected": ["reject"],
        "edited": ["edit"],
        "remy approved": ["edit"],
        "rejected by remy": ["reject"],
        "succeeded": ["edit"],
        "ZOË": ["reject"],
        "transfer": ["edit", "reject"],
        paid.run_id.hex[:8]: ["edit"],
        '"not run"': ["reject"],
        "rejected succeeded": [],
        "absent": [],
    }.items():
        assert verdicts(q=search) == found, search


@pytest.mark.parametrize("action", ["review.voted", "effect.succeeded"])
def test_a_row_is_marked_if_any_of_its_entries_was_changed(client, people, paid, action):
    client.force_login(people.aldo)
    connection.check_constraints()
    change(AuditEntry.objects.filter(action=action).first().seq, actor="ana")
    page = client.get("/decisions").text
    assert (page.count(MARK), "Chain broken" in page) == (1, True)


def test_exports_have_the_rows_that_the_filters_show(people, paid):
    act(people, waiting(people, ""), ("rosa", "reject"))

    def export(format):
        filters = decisions.Filters(decision="edit")
        return list(exporting.export(person=people.aldo, filters=filters, format=format))

    [row] = csv.DictReader(io.StringIO("".join(export("csv"))))
    assert (row["decision"], row["approvers"], row["outcome"]) == (
        "edit",
        "rosa, remy",
        "succeeded",
    )
    assert json.loads(row["approved_args"]) == {"amount": 5}
    signed = check(export("jsonl"))
    assert (signed.entries, signed.partial) == (1, True)


def test_a_question_and_its_answer_are_in_the_spreadsheet_and_the_api(client, people):
    [review] = rows.waiting(people.otto, rows.question())
    body = {"type": "respond", "value": "Oslo"}
    deciding.decide(person=people.otto, review_id=review.pk, body=body)
    headers = {"x-api-key": create_token("aldo")}
    [item] = client.get("/api/v1/decisions", headers=headers).json()["items"]
    lines = exporting.export(person=people.aldo, filters=decisions.Filters(), format="csv")
    [row] = csv.DictReader(io.StringIO("".join(lines)))
    for each in item, row:
        assert (each["question"], each["answer"]) == ("Which city?", "Oslo")


@pytest.mark.parametrize(("path", "kept"), [("/audit", ""), ("/decisions", "&show=reviews")])
def test_verifying_comes_back_to_the_same_table_and_filters(client, people, path, kept):
    client.force_login(people.aldo)
    query = f"q=rosa&tool=transfer{kept}"
    assert f"/audit/verify?{query}" in client.get(f"{path}?q=rosa&tool=transfer").text.replace(
        "&amp;", "&"
    )
    assert client.post(f"/audit/verify?{query}").url == f"{path}?{query}"


@pytest.mark.parametrize("query", ["show=x", "since=1/2/2030", "until=9999-12-31", "cursor=x"])
def test_a_bad_filter_is_explained(client, people, query):
    client.force_login(people.aldo)
    answer = client.get(f"/decisions?{query}")
    assert (answer.status_code, 'class="problem"' in answer.text) == (422, True)
