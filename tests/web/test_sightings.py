"""What a person was shown is on record, and their decision's evidence page shows it."""

import html
import re

import pytest
from django.db import connection
from django.utils.html import strip_tags

from interlock.accounts.people import create_token
from interlock.governance.calls import refusals
from interlock.governance.discussions import comments
from interlock.governance.masks import masking
from interlock.governance.reviews import card_parts, sightings
from interlock.governance.reviews.deciding import decide, settle_effect
from interlock.models import AuditEntry, CardPart, Run
from interlock.protocol.endings import Paused, Succeeded
from interlock.protocol.previews import Previewed
from interlock.protocol.states import EffectStatus, Owner
from interlock.runs import erasure, retention
from tests.support import rows, store_tables
from tests.support.sightings import Browser
from tests.web.test_list_queries import with_effect

TWO = 'then = "review"\napprovals = 2'
BALANCE = Previewed({"before": {"balance": 1000}, "after": {"balance": 100}})


@pytest.fixture
def browser(client, people):
    return Browser(client, people)


def asked(people, **changes):
    attempt, question = rows.running(people.otto), rows.call(**changes)
    refusals.answer(attempt, [question])
    return rows.end(attempt, Paused([question])).reviews.get()


def entries(action):
    return list(AuditEntry.objects.filter(action=action).order_by("seq"))


def words(markup):
    return " ".join(html.unescape(strip_tags(markup)).split())


def saw(browser, name, entry=None):
    """The section of the evidence page on one decider."""
    page = browser.get("aldo", f"/audit/{(entry or entries('review.decided')[-1]).seq}")
    return words(re.search(f"What {name} saw</h3>(.*?)</section>", page, re.DOTALL)[1])


def test_only_the_browsers_report_is_a_sighting_and_it_counts_once(people, browser):
    review = asked(people)
    stamp = browser.stamp("rosa", review)
    assert entries("review.shown") == []
    before = sightings.last_change()
    for _ in range(2):
        assert browser.report("rosa", review, stamp).status_code == 204
    [entry] = entries("review.shown")
    assert (entry.actor, entry.tool, entry.detail["version"]) == ("rosa", "transfer", 1)
    assert sightings.last_change() == before
    assert "was shown" not in browser.get("otto", f"/runs/{review.run_id}")


def test_a_stamp_that_is_damaged_or_another_cards_records_nothing(people, browser):
    review, other = asked(people), asked(people)
    for stamp in ("", "x:y", browser.stamp("rosa", other)):
        assert browser.report("rosa", review, stamp).status_code == 422
    assert entries("review.shown") == []


def test_the_evidence_has_each_deciders_card_as_it_was(people, browser):
    rows.set_rule(TWO)
    review = asked(people, effect_kind="irreversible", preview=BALANCE, description="Pays <b>")
    browser.look("rosa", review)
    browser.decide("rosa", review, message="Matches the invoice")
    comments.add(person=people.otto, review_id=review.pk, text="Due today")
    browser.look("remy", review)
    browser.decide("remy", review)
    first, second = saw(browser, "rosa"), saw(browser, "remy")
    for each in ("Pays <b>", "amount 900", "balance1000100", "Pay the invoice", "irreversible"):
        assert each in first
        assert each in second
    for later in ("1 of 2", "Matches the invoice", "Due today"):
        assert (later in first, later in second) == (False, True)

    rows.set_rule('then = "deny"')
    Run.objects.update(input={"messages": "Something else"})
    assert (saw(browser, "rosa"), saw(browser, "remy")) == (first, second)


@pytest.mark.parametrize("question", [rows.call(preview=BALANCE), rows.question()])
def test_the_record_has_the_cards_own_words(people, browser, question):
    rows.set_rule(TWO)
    attempt = rows.running(people.otto)
    refusals.answer(attempt, [question])
    review = rows.end(attempt, Paused([question])).reviews.get()
    card = words(browser.get("rosa", f"/?review={review.pk}"))
    browser.look("rosa", review)
    kept = card_parts.read(entries("review.shown")[0])
    texts = [block.text for part in kept for block in part.blocks if block.text]
    assert len(texts) > 4
    assert [text for text in texts if text not in card] == []


def test_what_arrived_after_the_page_was_rendered_is_not_said_to_be_seen(people, browser):
    rows.set_rule(TWO)
    review = asked(people)
    stamp = browser.stamp("rosa", review)
    decide(person=people.remy, review_id=review.pk, body={"type": "approve", "message": "Fine"})
    browser.report("rosa", review, stamp)
    browser.decide("rosa", review, stamp=stamp)
    assert "0 of 2" in saw(browser, "rosa")
    assert "Fine" not in saw(browser, "rosa")


def test_a_card_that_changed_while_it_was_read_is_kept_both_ways(people, browser):
    rows.set_rule(TWO)
    review = asked(people)
    browser.look("rosa", review)
    decide(person=people.remy, review_id=review.pk, body={"type": "approve", "message": "Fine"})
    browser.decide("rosa", review)
    first, again = entries("review.shown")
    assert entries("review.decided")[0].detail["shown"] == again.seq
    assert "Fine" in saw(browser, "rosa")
    assert f"entry {first.seq} has it as it was at first" in saw(browser, "rosa")
    assert "0 of 2" in browser.get("aldo", f"/audit/{first.seq}")


def test_an_edit_is_a_new_version_to_be_seen(people, browser):
    rows.set_rule(TWO)
    review = asked(people)
    old = browser.look("remy", review)
    decide(person=people.rosa, review_id=review.pk, body={"type": "edit", "args": {"amount": 9}})
    browser.report("ana", review, old)
    browser.look("remy", review)
    browser.decide("remy", review, version=2)
    seen = [(each.actor, each.detail["version"]) for each in entries("review.shown")]
    assert seen == [("remy", 1), ("remy", 2)]
    assert "version 2" in saw(browser, "remy")
    assert "Changed from what the agent proposed" in saw(browser, "remy")


def test_a_decision_that_overtakes_the_report_brings_its_sighting(people, browser):
    review = asked(people)
    stamp = browser.stamp("rosa", review)
    browser.decide("rosa", review, stamp=stamp)
    browser.report("rosa", review, stamp)
    [shown], [decided] = entries("review.shown"), entries("review.decided")
    assert decided.detail["shown"] == shown.seq < decided.seq
    assert "together with this decision" in saw(browser, "rosa")


def test_a_large_card_is_stored_once_for_all_its_viewers(people, browser):
    review = asked(people, args={"amount": 1, "memo": "long " * 20_000})
    browser.look("rosa", review)
    stored = CardPart.objects.count()
    assert len(browser.look("remy", review)) < 500
    assert CardPart.objects.count() == stored
    assert all(len(str(each.detail)) < 1000 for each in entries("review.shown"))


def test_a_decision_without_a_card_says_how_it_came(client, people, browser):
    in_bulk, by_token = asked(people), asked(people)
    client.force_login(people.rosa)
    client.post("/reviews/bulk", {"type": "approve", "chosen": in_bulk.pk, "confirmed": "yes"})
    assert "on the bulk page" in saw(browser, "rosa")
    assert "no record that rosa was shown this card" in saw(browser, "rosa")
    secret = create_token("remy")
    headers = {"Authorization": f"Bearer {secret}", "User-Agent": "interlock-cli"}
    address = f"/api/v1/reviews/{by_token.pk}/decision"
    client.post(address, {"type": "approve"}, "application/json", headers=headers)
    assert "with a token, on the command line" in saw(browser, "remy")
    assert "no record that remy was shown this card" in saw(browser, "remy")


def test_a_decision_of_an_earlier_release_is_not_guessed_at(people, browser, monkeypatch):
    monkeypatch.setattr(sightings, "before_deciding", lambda *_: {})
    decide(person=people.rosa, review_id=asked(people).pk, body={"type": "approve"})
    assert "kept no record of what people were shown" in saw(browser, "rosa")


def test_settling_a_call_apart_from_its_open_card_says_that_none_was_shown(people, browser):
    attempt = with_effect(people, EffectStatus.UNKNOWN)
    card = rows.end(attempt, Paused([])).reviews.get()
    settle_effect(person=people.otto, effect_id=card.effect_id, body={"type": "happened"})
    assert "no record that otto was shown this card" in saw(browser, "otto")


def test_a_value_that_is_masked_later_leaves_the_stored_card(people, browser):
    review = asked(people, args={"amount": 1, "memo": "card 4111111111111111"})
    browser.look("rosa", review)
    browser.decide("rosa", review)
    Run.objects.update(masks={"charge": ["card"]})
    masking.hide_args(Run.objects.get(), "charge", {"card": "4111111111111111"})
    assert "4111111111111111" not in str(list(CardPart.objects.values()))
    section = saw(browser, "rosa")
    assert "card [masked:" in section
    assert "masked only later" in section
    assert "does not match" not in section


def test_pruning_takes_the_conversation_and_leaves_the_call(people, browser):
    store_tables.create()
    review = asked(people, effect_kind="irreversible", preview=BALANCE)
    browser.look("rosa", review)
    browser.decide("rosa", review)
    rows.end(rows.claim(review.run)[0], Succeeded({}))
    assert retention.prune(review.run.thread_id, 0, owner=Owner.POLICY)
    section = saw(browser, "rosa")
    assert [each in section for each in ("amount 900", "irreversible", "pruned")] == [True] * 3
    assert [each in section for each in ("invoice", "balance", "does not match")] == [False] * 3


@pytest.mark.parametrize(("name", "who"), [("ana", "by ana"), ("", "on the command line")])
def test_the_evidence_of_an_erased_thread_says_who_erased_it_and_when(people, browser, name, who):
    store_tables.create()
    review = asked(people, args={"amount": 1, "memo": "Example Lane"})
    browser.look("rosa", review)
    browser.decide("rosa", review)
    rows.end(rows.claim(review.run)[0], Succeeded({}))
    person = getattr(people, name, None)
    record = erasure.erase(person=person, thread_id=review.run.thread_id, reason="Asked for")
    for action in "review.shown", "review.decided":
        page = words(browser.get("aldo", f"/audit/{entries(action)[0].seq}"))
        assert f"was erased {who} at {record.at:%Y-%m-%d %H:%M:%S} UTC" in page
        assert "The card has been erased" in page
        assert [each in page for each in ("Example Lane", "Do not rely")] == [False, False]
    assert "after the card was first on their screen" in saw(browser, "rosa")


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE interlock_cardpart SET blocks = '[]' WHERE name = 'conversation'",
        "DELETE FROM interlock_cardpart WHERE name = 'conversation'",
    ],
)
def test_a_stored_card_that_was_changed_from_outside_shows_as_such(people, browser, change):
    review = asked(people)
    browser.look("rosa", review)
    browser.decide("rosa", review)
    with connection.cursor() as cursor:
        cursor.execute(change)
    assert "changed or removed, and are left out: conversation" in saw(browser, "rosa")
