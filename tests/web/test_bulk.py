"""The confirmation of a selection, and its results."""

import pytest
from django.test import Client

from interlock.governance.calls import guard, journal, refusals
from interlock.governance.reviews import deciding
from interlock.models import AuditEntry
from interlock.protocol.endings import Paused
from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Finish
from interlock.runs import lifecycle
from interlock.web.live import pushing
from tests.support import rows
from tests.support.forms import form_with

TWO_WITH_REASONS = 'then = "review"\napprovals = 2\nrequire_reason = true'


def confirmation(client, type_, *cards, path="/reviews/bulk"):
    form = {"type": type_, "chosen": [card.pk for card in cards], "form_key": str(cards[0].pk)}
    return client.get(client.post(path, form)["Location"])


def confirm(client, page, **typed):
    return form_with("Confirm", page).send(client, confirmed="yes", **typed)


def pushed(*browsers, url):
    params = {"page": "results", "result": url.rpartition("/")[2]}
    sockets = [
        pushing.Page(params=params, session_key=each.session.session_key, send=None, close=None)
        for each in browsers
    ]
    for group in pushing._alike(sockets).values():
        pushing._render(group)
    return [socket.outcome for socket in sockets]


@pytest.fixture
def cards(client, people):
    client.force_login(people.rosa)
    return rows.waiting(people.otto, rows.call("a"), rows.call("b"))


@pytest.fixture
def ruled_card(client, people):
    rows.set_rule(TWO_WITH_REASONS)
    attempt, _ = rows.claim(rows.queued(people.otto))
    refusals.answer(attempt, [rows.call()])
    client.force_login(people.rosa)
    return rows.end(attempt, Paused([rows.call()])).reviews.get()


def decide(person, card, type_, **more):
    body = {"type": type_, "message": "Checked"} | more
    deciding.decide(person=person, review_id=card.pk, body=body)


def test_confirming_twice_or_from_two_tabs_gives_the_true_results(client, cards):
    tab, other_tab = (confirmation(client, "approve", *cards) for _ in range(2))
    first, second, third = (confirm(client, page)["Location"] for page in (tab, tab, other_tab))
    assert first == second
    for url in (first, third):
        results = client.get(url).text
        assert (results.count("Approved by rosa"), "Not decided" in results) == (2, False)
    assert AuditEntry.objects.filter(action="review.decided").count() == 2
    back = client.get(tab.wsgi_request.get_full_path()).text
    assert ("Nothing here is left" in back, 'name="confirmed"' in back) == (True, False)


def test_results_are_only_for_the_person_who_confirmed(client, people, cards):
    url = confirm(client, confirmation(client, "approve", *cards))["Location"]
    colleague = Client()
    colleague.force_login(people.remy)
    assert colleague.get(url).status_code == 404
    own, theirs = pushed(client, colleague, url=url)
    assert ("Approved by rosa" in own, theirs) == (True, 4404)


def test_a_rejection_does_not_look_like_an_approval(client, cards):
    results = client.get(confirm(client, confirmation(client, "reject", *cards))["Location"]).text
    assert (results.count("status failed"), results.count("status succeeded")) == (2, 0)


def test_a_card_that_somebody_else_closed_is_reported_and_holds_none_back(client, people, cards):
    page = confirmation(client, "approve", *cards)
    decide(people.remy, cards[0], "approve")
    results = client.get(confirm(client, page)["Location"]).text
    assert "Not decided. This review was already approved by remy" in results
    assert "Approved by rosa" in results


def test_the_confirmation_shows_the_rule_and_asks_for_its_reason(client, people, ruled_card):
    page = confirmation(client, "approve", ruled_card)
    for words in ("the rule", "0 of 2", "waits for 1 more", "required by a rule"):
        assert words in page.text
    assert "(optional)" not in page.text
    assert confirm(client, page, message=" ").status_code == 422
    url = confirm(client, page, message="Invoice seen")["Location"]
    assert "Your vote is counted" in client.get(url).text
    decide(people.remy, ruled_card, "approve")
    assert "Approved by remy" in pushed(client, url=url)[0]


def test_a_vote_that_would_now_run_the_call_is_shown_again(client, people, ruled_card):
    page = confirmation(client, "approve", ruled_card)
    decide(people.remy, ruled_card, "approve")
    again = confirm(client, page, message="Invoice seen")
    assert (again.status_code, rows.status(ruled_card)) == (409, "pending")
    assert "With your approval, the call runs." in again.text


def test_an_unseen_edit_is_shown_and_nothing_is_decided(client, people, cards, ruled_card):
    page = confirmation(client, "approve", cards[0], ruled_card)
    decide(people.remy, ruled_card, "edit", args={"amount": 77})
    again = confirm(client, page, message="Invoice seen")
    assert (again.status_code, rows.status(cards[0])) == (409, "pending")
    assert ("Edited by remy" in again.text, again.text.count("Changed</span>")) == (True, 1)
    results = client.get(confirm(client, again)["Location"]).text
    assert ("Edited by remy and approved by rosa" in results, ">77<" in results) == (True, True)
    assert (rows.status(ruled_card), ruled_card.decision_message) == ("decided", "Invoice seen")


def test_settling_says_whether_the_call_runs_again_and_follows_the_run(client, people):
    attempt = rows.running(people.otto)
    effect_id = guard.begin(attempt, rows.begin()).effect_id
    journal.finish(attempt, Finish(effect_id=effect_id, status=EffectStatus.UNKNOWN))
    card = rows.end(attempt, Paused([])).reviews.get()
    client.force_login(people.otto)
    page = confirmation(client, "did_not_happen", card)
    assert "The call runs again." in page.text
    lifecycle.cancel_run(person=people.otto, run_id=card.run_id)
    again = confirm(client, page)
    assert (again.status_code, "so nothing runs now" in again.text) == (409, True)
    assert "Ruled out by otto" in client.get(confirm(client, again)["Location"]).text


def test_the_results_of_a_cancel_follow_the_runs(client, people):
    attempt = rows.running(people.otto)
    client.force_login(people.otto)
    url = confirm(client, confirmation(client, "", attempt.run, path="/runs/bulk"))["Location"]
    assert "status cancelling" in client.get(url).text
    rows.end(attempt, Paused([]))
    assert "status cancelled" in pushed(client, url=url)[0]
