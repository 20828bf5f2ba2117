"""Giving a grant on a card, and the lists of grants."""

import re
from datetime import timedelta

import pytest

from interlock.governance.reviews import deciding
from interlock.models import AuditEntry, Grant
from interlock.protocol.rules import Terms
from tests.support import rows
from tests.web.test_cards import HTMX, send

EDIT = {"file_path": "/a.py", "old_string": "x", "new_string": "y"}
SCHEMA = {"type": "object", "properties": {name: {} for name in (*EDIT, "replace_all")}}
FORM = {"type": "grant", "pin-0": "on", "expires_after": "15m", "back": "/"}


def waiting(people, *terms, **changes):
    call = {"tool": "edit_file", "args": EDIT, "schema": SCHEMA, "effect_kind": "undeclared"}
    [review] = rows.waiting(people.otto, rows.call(**call | changes))
    review.set_terms(list(terms))
    review.save()
    return review


def granted(people, **changes):
    review = waiting(people, **changes)
    body = {"type": "approve", "grant": {"pinned": ["file_path"]}}
    deciding.decide(person=people.rosa, review_id=review.pk, body=body)
    return Grant.objects.get(review=review)


def ticks(page):
    boxes = re.findall(r'data-pin( checked)?><span class="mono">(.*?)</span>', page.text)
    return {name: bool(ticked) for ticked, name in boxes}


@pytest.fixture
def rosa(client, people):
    client.force_login(people.rosa)
    return client


def test_all_is_ticked_but_what_is_written_to_a_file(rosa, people):
    edit, mail = waiting(people), waiting(people, args={"to": "a", "content": "b"}, schema={})
    assert ticks(rosa.get(f"/?review={edit.pk}")) == {
        "file_path": True,
        "old_string": False,
        "new_string": False,
        "replace_all": True,
    }
    assert ticks(rosa.get(f"/?review={mail.pk}")) == {"to": True, "content": True}


PATCH = "*** Begin Patch\n*** Delete File: b.py\n*** End Patch"
CHANGE = {"oldText": "x", "newText": "y"}


@pytest.mark.parametrize(
    ("args", "free"),
    [
        ({"to": "a", "subject": "b", "text": "c", "filename": "r.pdf"}, []),
        ({"to": "a", "text": "c", "filename": "r.pdf"}, []),
        ({"path": ".", "patch": PATCH}, []),
        ({"path": "a.py", "patch": PATCH, "text": "c"}, []),
        ({"path": "a.py", "diff": "anything"}, []),
        ({"path": "a.py", "code": "import os\nos.abort()"}, []),
        ({"path": "src/", **CHANGE}, []),
        ({"path": None, "content": "c"}, []),
        ({"path": "a.py", "edits": [CHANGE | {"path": "b.py"}]}, []),
        ({"path": "a.py", "edits": [CHANGE | {"replace_all": True}]}, ["edits"]),
        ({"path": "a.py", **CHANGE}, ["newText", "oldText"]),
        ({"filePath": "a.py", "content": "c"}, ["content"]),
        ({"target_file": "a.py", "content": "c"}, ["content"]),
        ({"command": "create", "path": "a.py", "file_text": "c"}, ["file_text"]),
    ],
)
def test_only_what_is_written_to_the_pinned_file_starts_unticked(rosa, people, args, free):
    waiting(people, args=args, schema={})
    boxes = ticks(rosa.get("/"))
    assert boxes.keys() == args.keys()
    assert sorted(name for name, ticked in boxes.items() if not ticked) == free


def test_the_form_approves_and_grants_once_however_often_it_is_sent(rosa, people):
    review = waiting(people)
    assert [send(rosa, review, FORM).status_code for _ in range(2)] == [200, 200]
    grant = Grant.objects.get()
    assert (rows.status(review), grant.pinned) == ("decided", ["file_path"])
    assert abs(grant.expires_at - review.closed_at - timedelta(minutes=15)) < timedelta(minutes=1)
    assert "with a grant" in rosa.get("/").text


def test_a_grant_after_a_plain_approval_is_not_shown_as_given(rosa, people):
    review = waiting(people)
    send(rosa, review, {"type": "approve"})
    assert (send(rosa, review, FORM).status_code, Grant.objects.count()) == (409, 0)


@pytest.mark.parametrize(
    ("terms", "changes", "why"),
    [
        ([], {"effect_kind": "irreversible"}, "This tool is irreversible"),
        ([Terms(rule="two", approvals=2)], {}, "no grant of yours"),
        ([Terms(rule="each", allow_grants=False)], {}, "allows no grants"),
    ],
)
def test_where_no_grant_is_possible_the_card_says_why(rosa, people, terms, changes, why):
    review = waiting(people, *terms, **changes)
    page = rosa.get("/").text
    assert (why in page, 'data-key="g"' in page) == (True, False)
    assert send(rosa, review, FORM).status_code == 422
    assert (rows.status(review), review.votes.count()) == ("pending", 0)


def test_a_missing_reason_brings_the_form_back_as_it_was_ticked(rosa, people):
    review = waiting(people, Terms(rule="why", require_reason=True))
    refused = send(rosa, review, FORM | {"message": " "})
    assert (refused.status_code, "asks for your reason" in refused.text) == (422, True)
    assert [name for name, ticked in ticks(refused).items() if ticked] == ["file_path"]
    assert 'value="15m" checked' in refused.text
    assert send(rosa, review, FORM | {"message": "A rename"}).status_code == 200
    assert Grant.objects.get().review.decision_message == "A rename"


def test_the_list_has_active_grants_and_on_request_all(rosa, people):
    active, revoked = granted(people), granted(people)
    for _ in range(2):
        assert rosa.post(f"/grants/{revoked.pk}/revoke", headers=HTMX).status_code == 204
    assert AuditEntry.objects.filter(action="grant.revoked").count() == 1

    def listed(path):
        return re.findall(r'id="granted-(.*?)"', rosa.get(path).text)

    assert listed("/grants") == listed(f"/runs/{active.run_id}") == [str(active.pk)]
    assert listed("/grants?show=all") == [str(revoked.pk), str(active.pk)]
    assert listed("/grants?agent=other") == []


def test_an_auditor_cannot_revoke_and_a_requester_sees_no_other_persons_grant(client, people):
    granted(people, args=EDIT | {"file_path": "<b>\u202e"})
    client.force_login(people.aldo)
    page = client.get("/grants").text
    assert ("&lt;b&gt;" in page, "U+202E" in page, ">Revoke<" in page) == (True, True, False)
    client.force_login(people.quinn)
    assert "edit_file" not in client.get("/grants").text
