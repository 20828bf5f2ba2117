"""An edit is put down to the person who made it, whoever approves it."""

import csv
import io
import json

import pytest

from interlock.accounts.people import create_token
from interlock.audit import charts, decision_rows, decisions, trail
from interlock.audit.search import Filters
from interlock.governance.reviews import deciding, expiry
from interlock.governance.reviews.review_list import list_reviews
from interlock.models import AuditEntry, Delivery
from interlock.notifications.contents import compose
from interlock.notifications.senders import wording
from interlock.protocol.errors import Conflict
from interlock.protocol.notices import Channel, Destination
from tests.audit.test_exports import check, export
from tests.governance.test_rulings import pass_deadline, waiting
from tests.support import rows

ONE = 'then = "review"'
TWO = 'then = "review"\napprovals = 2'


def act(people, review, *steps):
    """Each step is a name, and then a decision's type or the amount of an edit."""
    for name, what in steps:
        is_edit = isinstance(what, int)
        body = {"type": "edit", "args": {"amount": what}} if is_edit else {"type": what}
        review = deciding.decide(
            person=getattr(people, name), review_id=review.pk, body=body, version=review.version
        )
    return review


@pytest.mark.parametrize(
    ("rule", "steps", "editor", "words"),
    [
        ("", [], None, "pending"),
        ("", [("rosa", "approve")], None, "approved by rosa"),
        ("", [("rosa", "reject")], None, "rejected by rosa"),
        ("", [("rosa", 5)], "rosa", "edited and approved by rosa"),
        ("", [("rosa", 900)], None, "approved by rosa"),
        (TWO, [("rosa", "approve"), ("remy", 900)], None, "approved by remy"),
        (ONE, [("rosa", 5)], "rosa", "edited and approved by rosa"),
        (TWO, [("rosa", 5)], "rosa", "edited by rosa"),
        (TWO, [("rosa", 5), ("remy", "approve")], "rosa", "edited by rosa and approved by remy"),
        (TWO, [("rosa", 5), ("remy", 5)], "rosa", "edited by rosa and approved by remy"),
        (TWO, [("rosa", 5), ("remy", "reject")], "rosa", "edited by rosa and rejected by remy"),
        (
            TWO,
            [("rosa", 5), ("remy", 6), ("rosa", "approve")],
            "remy",
            "edited by rosa and remy, and approved by rosa",
        ),
    ],
)
def test_a_review_says_who_edited_and_who_decided(people, rule, steps, editor, words):
    review = act(people, waiting(people, rule), *steps)
    assert (review.edited_by, review.outcome_words) == (editor, words)


def test_an_edit_that_expires_keeps_its_editor(people):
    review = act(people, waiting(people, TWO + '\nexpires_after = "1h"'), ("rosa", 5))
    pass_deadline(review)
    expiry.enforce()
    review.refresh_from_db()
    assert review.outcome_words == 'edited by rosa and expired under the rule "the rule"'


def test_a_late_decision_is_told_who_edited_and_who_approved(people):
    review = act(people, waiting(people, TWO), ("rosa", 5), ("remy", "approve"))
    with pytest.raises(Conflict, match="already edited by rosa and approved by remy"):
        act(people, review, ("ana", "approve"))


def test_a_list_reads_all_its_editors_in_one_query(people, django_assert_num_queries):
    for _ in range(3):
        act(people, waiting(people, TWO), ("rosa", 5), ("remy", "approve"))
    with django_assert_num_queries(2):
        assert [review.edited_by for review in list_reviews(people.otto)] == ["rosa"] * 3


@pytest.fixture(params=["as released", "today"])
def writing(request, monkeypatch):
    """The release named no editor, and wrote `edit` for all who sent or closed an edit."""
    record = trail.record

    def as_released(action, *, detail=None, **entry):
        if action == "review.voted" or (action == "review.decided" and "edited_by" in detail):
            entry["decision"] = "edit"
            detail = {k: v for k, v in detail.items() if k != "edited_by"} | {"type": "edit"}
        return record(action, detail=detail, **entry)

    if request.param == "as released":
        monkeypatch.setattr(trail, "record", as_released)
    return request.param


@pytest.fixture
def edited(people, writing):
    """rosa edits, and remy approves by sending the same arguments."""
    return act(people, waiting(people, TWO), ("rosa", 5), ("remy", 5))


def acts(**filters):
    found = Filters(**filters).apply().order_by("seq")
    return [(entry.action, entry.actor, entry.edited_by) for entry in found]


def test_the_filters_and_the_chart_give_the_edit_to_its_editor(edited):
    assert acts(decision="edit") == [("review.voted", "rosa", "rosa")]
    assert acts(decision="approve") == [
        ("review.voted", "remy", None),
        ("review.decided", "remy", "rosa"),
    ]
    for name in "", "rosa", "remy":
        assert charts.of_decisions(decisions.Filters(actor=name)).by_tool == [("transfer", 0, 1)]
    [row] = decision_rows.of(list(decisions.Filters().apply()))
    assert (row.decision, row.edited_by, row.approvers) == ("edit", "rosa", ["rosa", "remy"])


def test_sending_the_same_arguments_is_no_edit_in_a_row(people):
    act(people, waiting(people, TWO), ("rosa", 900), ("remy", 900))
    [row] = decision_rows.of(list(decisions.Filters().apply()))
    assert (row.decision, row.edited_by) == ("approve", None)


def test_an_edit_that_closes_its_review_is_charted_once(people, writing):
    act(people, waiting(people, ONE), ("rosa", 5))
    assert {actor for _, actor, _ in acts(decision="edit")} == {"rosa"}
    assert charts.of_decisions(decisions.Filters()).by_tool == [("transfer", 0, 1)]


def test_pages_give_the_edit_to_its_editor(client, people, edited):
    client.force_login(people.aldo)
    closing = AuditEntry.objects.get(action="review.decided")
    for path in f"/runs/{edited.run_id}", "/audit", f"/audit/{closing.seq}":
        page = client.get(path).text
        assert "rosa edited transfer, and voted for it" in page
        assert "remy approved transfer, as edited by rosa" in page
        assert "remy edited" not in page
    assert "What rosa changed" in page
    assert "0 rejected, 1 edited" in client.get("/decisions?actor=rosa").text


def test_exports_give_the_edit_to_its_editor_and_verify(people, edited, writing):
    lines = export(people)
    assert check(lines).entries == len(lines) - 2
    [closing] = [r for r in map(json.loads, lines) if r.get("action") == "review.decided"]
    if writing == "as released":
        assert closing["decision"] == "edit"
        assert closing["correction"] == {"decision": "approve", "edited_by": "rosa"}
    else:
        assert (closing["decision"], closing["detail"]["edited_by"]) == ("approve", "rosa")
    [row] = csv.DictReader(io.StringIO("".join(export(people, "csv", action="review.decided"))))
    assert (row["actor"], row["decision"], row["edited_by"]) == ("remy", "approve", "rosa")


def test_the_api_gives_the_edit_to_its_editor(client, edited):
    headers = {"x-api-key": create_token("aldo")}
    [entry] = client.get("/api/v1/audit?action=review.decided", headers=headers).json()["items"]
    assert (entry["actor"], entry["decision"], entry["edited_by"]) == ("remy", "approve", "rosa")


@pytest.mark.parametrize(("type", "approved"), [("approve", {"amount": 5}), ("reject", None)])
def test_the_api_says_what_was_approved_by_whom_and_why(client, people, type, approved):
    review = act(people, waiting(people, TWO), ("rosa", 5))
    path, headers = f"/api/v1/reviews/{review.pk}", {"x-api-key": create_token("remy")}
    names = ("args", "approved_args", "edited_by", "decided_by", "message")
    pending = client.get(path, headers=headers).json()
    assert [pending[name] for name in names] == [{"amount": 5}, None, "rosa", None, None]
    body = {"type": type, "version": 2, "message": "checked"}
    closed = client.post(f"{path}/decision", body, "application/json", headers=headers).json()
    assert [closed[name] for name in names] == [
        {"amount": 900},
        approved,
        "rosa",
        "remy",
        "checked",
    ]


def test_each_notice_names_the_editor_of_its_own_version(people):
    hook = Destination(name="ledger", channel=Channel.WEBHOOK)
    notify = 'name = "ledger"\nwebhook = "https://a.example"\nsecret = "INTERLOCK_NOTIFY_KEY"'
    review = waiting(people, f"{TWO}\n[[notify]]\n{notify}")
    act(people, review, ("rosa", 5), ("remy", 6), ("ana", "approve"))
    sent = [compose(each, hook, "") for each in Delivery.objects.order_by("version")]
    assert [notice.review.edited_by for notice in sent] == [None, "rosa", "remy"]
    assert "Edited by: rosa" in wording.body(sent[1])


def test_a_denied_edit_is_not_put_down_to_an_earlier_editor(people):
    review = act(people, waiting(people, TWO), ("rosa", 5))
    rows.set_rule('then = "deny"')
    assert act(people, review, ("remy", 6)).outcome_words == 'rejected by the rule "the rule"'
    assert acts(decision="reject") == [("review.decided", None, "remy")]
