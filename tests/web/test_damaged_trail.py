"""A row of the trail that was changed from outside is marked, and breaks no page."""

import json

import pytest
from django.db import connection

from interlock.accounts.people import create_token
from interlock.audit import decisions, exporting, search, signing, trail, verifying
from interlock.governance.reviews import deciding
from interlock.models import AuditEntry
from interlock.protocol import chain, exports
from interlock.protocol.states import Owner
from tests.support import rows

MARK = "This entry was changed after it was written"
MEMBERS = [
    "call",
    "review_id",
    "effect_id",
    "args",
    "proposed_args",
    "approved_args",
    "approvers",
    "edited_by",
    "try",
    "kind",
    "via",
    "token_id",
    "message",
    "answer",
    "question",
    "rules",
    "before",
]
ODD_DETAILS = {
    "null": "null",
    "list": "[1]",
    "text": '"call"',
    "empty": "{}",
    "not json": "{",
    "not a number": '{"args": NaN, "try": 1e999}',
    "deep": '{"args":' * 600 + "1" + "}" * 600,
    "deeper": "[" * 100_000 + "]" * 100_000,
    **{
        f"each member {value!r}": json.dumps(dict.fromkeys(MEMBERS, value))
        for value in (None, "x\0\ud800", 7, [[]], {"a": {}})
    },
}


def change(seq, **columns):
    """Only the table's owner can, by switching the trigger off. No `seq` means every row."""
    assignments = ", ".join(f"{name} = %s" for name in columns)
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE interlock_auditentry DISABLE TRIGGER append_only")
        cursor.execute(
            f"UPDATE interlock_auditentry SET {assignments} WHERE seq = coalesce(%s, seq)",
            [*columns.values(), seq],
        )


@pytest.fixture
def decision(client, people):
    """The entry of an edit, with an auditor signed in."""
    [review] = rows.waiting(people.otto)
    body = {"type": "edit", "args": {"amount": 5}}
    deciding.decide(person=people.rosa, review_id=review.pk, body=body)
    client.force_login(people.aldo)
    return AuditEntry.objects.get(action="review.decided")


def sealed_up_to():
    return signing.last_seal()["seq"]


def add_entries(count):
    for _ in range(count):
        trail.record("policy.loaded", owner=Owner.POLICY)


@pytest.mark.parametrize("columns", [{"actor": "remy"}, {"owner": "nobody"}, {"detail": "{}"}])
def test_a_changed_entry_is_marked_wherever_it_shows(client, decision, columns):
    paths = ["/decisions", "/audit", f"/runs/{decision.run_id}"]
    assert not any(MARK in client.get(path).text for path in paths)
    assert "Do not rely" not in client.get(f"/audit/{decision.seq}").text
    change(decision.seq, **columns)
    assert "Do not rely" in client.get(f"/audit/{decision.seq}").text
    assert [client.get(path).text.count(MARK) for path in paths] == [1, 1, 1]
    assert "Chain broken" in client.get("/audit?action=run.created").text
    listed = client.get("/api/v1/audit", headers={"x-api-key": create_token("aldo")}).json()
    assert [entry["seq"] for entry in listed["items"] if entry["damage"]] == [decision.seq]


@pytest.mark.parametrize("is_head", [False, True])
def test_an_entry_that_was_hashed_anew_is_marked(client, decision, is_head):
    entry = AuditEntry.objects.latest("seq") if is_head else decision
    verifying.seal()
    entry.actor = "remy"
    change(entry.seq, actor=entry.actor, hash=entry.header.hash())
    assert f"Entry {entry.seq} is not the one that" in client.get(f"/audit/{entry.seq}").text


@pytest.mark.parametrize("detail", ODD_DETAILS.values(), ids=ODD_DETAILS)
def test_no_detail_breaks_a_page_an_export_or_the_api(client, decision, detail):
    headers = {"x-api-key": create_token("aldo")}
    change(None, detail=detail)
    pages = ["/audit", "/audit?decision=approve", f"/runs/{decision.run_id}"]
    pages += ["/decisions?show=all", "/decisions?q=approved", "/audit?q=deactivated"]
    pages += ["/oversight", "/oversight/decisions", "/oversight/unseen"]
    for path in *pages, f"/audit/{decision.seq}", f"/audit/{decision.seq + 1}":
        assert client.get(path).status_code == 200, path
    for path in "audit", "decisions", f"audit/{decision.seq}/evidence":
        answer = client.get(f"/api/v1/{path}", headers=headers)
        assert "items" in json.loads(answer.text, parse_constant=pytest.fail)
    verified = client.post("/api/v1/audit/verify", headers=headers).json()
    assert verified["problem"] == "The detail of entry 1 was changed."
    everything = {"person": None, "filters": search.Filters()}
    assert "review.decided" in "".join(exporting.export(format="csv", **everything))
    table = exporting.export(person=None, filters=decisions.Filters(), format="csv")
    assert "was changed" in "".join(table)
    with pytest.raises(chain.Broken, match="detail of entry 1"):
        exports.check(
            [line.encode() for line in exporting.export(format="jsonl", **everything)], None
        )


@pytest.mark.parametrize("found_by", ["the seal", "verifying", "its page", "the list"])
def test_the_seal_stays_put_until_a_changed_entry_is_restored(
    client, decision, found_by, monkeypatch
):
    if found_by != "the seal":
        # As in a long trail, where the entries that are checked by chance are others.
        monkeypatch.setattr(verifying, "_RECHECKED", 2)
        monkeypatch.setattr(verifying.random, "randrange", lambda *_: 0)
    add_entries(3)
    head = verifying.seal().entries
    change(decision.seq, actor="remy")
    if found_by == "verifying":
        verifying.verify()
    elif found_by != "the seal":
        client.get(f"/audit/{decision.seq}" if found_by == "its page" else "/audit")
    for _ in range(2):
        add_entries(1)
        assert verifying.seal().problem.startswith(f"Entry {decision.seq} was changed")
        assert sealed_up_to() == head
    change(decision.seq, actor="rosa")
    assert (verifying.seal().problem, sealed_up_to()) == ("", head + 2)
