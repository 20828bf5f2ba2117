"""A card's forms, sent as a browser sends them."""

import html
import re

import pytest

from interlock.governance.calls import guard
from interlock.governance.reviews import deciding
from interlock.models import AuditEntry
from interlock.protocol.endings import Failed
from interlock.protocol.rules import Terms
from tests.support import rows

HTMX = {"HX-Request": "true"}


def send(client, review, fields):
    return client.post(f"/reviews/{review.pk}/decision", fields, headers=HTMX)


def form_in(page, kind):
    form = re.search(rf'<form id="{kind}-.*?</form>', page.text, re.DOTALL)[0]
    inputs = re.findall(r'<input [^>]*?name="([^"]+)"[^>]*? value="([^"]*)"', form)
    return {name: html.unescape(value) for name, value in inputs}


def needing_two(people):
    [review] = rows.waiting(people.otto)
    review.set_terms([Terms(rule="two", approvals=2)])
    review.save()
    return review


def test_a_stale_edit_comes_back_with_only_its_own_changes(client, people):
    review = needing_two(people)
    client.force_login(people.rosa)
    stale = form_in(client.get("/"), "edit") | {"arg-1": "mine"}
    # The other order moves each argument to another place in the form.
    theirs = {"type": "edit", "args": {"memo": "", "amount": 5}}
    deciding.decide(person=people.remy, review_id=review.pk, body=theirs)
    refused = send(client, review, stale)
    assert (refused.status_code, "edited by remy" in refused.text) == (409, True)
    assert send(client, review, form_in(refused, "edit")).status_code == 200
    review.refresh_from_db()
    assert review.open_args == {"amount": 5, "memo": "mine"}


@pytest.mark.parametrize("people_needed", [1, 2])
@pytest.mark.parametrize(
    ("kind", "typed"), [("approve", {}), ("reject", {"message": "no"}), ("edit", {"arg-0": "7"})]
)
def test_a_decision_that_is_sent_twice_is_shown_as_made(client, people, people_needed, kind, typed):
    review = needing_two(people) if people_needed == 2 else rows.waiting(people.otto)[0]
    client.force_login(people.rosa)
    form = form_in(client.get("/"), kind) | typed
    first = send(client, review, form)
    entries = AuditEntry.objects.count()
    # From another tab, which has another key.
    second = send(client, review, form | {"form_key": ""})
    assert (second.status_code, second["HX-Redirect"]) == (200, first["HX-Redirect"])
    assert AuditEntry.objects.count() == entries


@pytest.mark.parametrize("later", [{"type": "reject"}, {"type": "edit", "arg-0": "7"}])
def test_another_decision_by_the_same_person_is_not_shown_as_made(client, people, later):
    [review] = rows.waiting(people.otto)
    client.force_login(people.rosa)
    send(client, review, {"type": "approve"})
    answer = send(client, review, later | {"back": "/"})
    assert (answer.status_code, "Approved by rosa" in answer.text) == (409, True)


def test_the_card_after_another_keeps_the_filters_and_wraps_round(client, people):
    first, other, last = rows.waiting(
        people.otto, rows.call("a"), rows.call("b", tool="ship"), rows.call("c")
    )
    client.force_login(people.rosa)
    assert client.get(f"/?after={first.pk}").url == f"/?review={other.pk}"
    assert client.get(f"/?tool=tra&after={first.pk}").url == f"/?tool=tra&review={last.pk}"
    assert client.get(f"/?tool=tra&after={last.pk}").url == "/?tool=tra"
    assert client.get("/?after=x").status_code == 422


def test_run_it_again_is_asked_anew_once_the_run_has_ended(client, people):
    attempt = rows.running(people.otto)
    guard.begin(attempt, rows.begin())
    review = rows.end(attempt, Failed("Boom.")).reviews.get()
    client.force_login(people.otto)
    refused = send(client, review, {"type": "did_not_happen", "runs_again": "yes"})
    assert all(part in refused.text for part in ("would not run again", "Record as not done"))
    assert (refused.status_code, rows.status(review)) == (409, "pending")
    send(client, review, form_in(refused, "did_not_happen"))
    assert rows.status(review) == "decided"
