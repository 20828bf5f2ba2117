"""A lost call is listed once, and stays findable until somebody knows what happened."""

import pytest

from interlock.accounts.people import create_token
from interlock.governance.calls import guard, journal
from interlock.governance.reviews import deciding
from interlock.governance.reviews.review_list import given_up, inbox
from interlock.models import AuditEntry, Effect, Review
from interlock.protocol.endings import Paused, Succeeded
from interlock.protocol.states import EffectStatus
from interlock.protocol.verdicts import Duplicate, Proceed
from interlock.protocol.wire import Finish
from interlock.runs import lifecycle, metrics
from tests.support import rows


def lose_call(attempt):
    """The run, which then waits for the card about its call."""
    started = guard.begin(attempt, rows.begin())
    journal.finish(attempt, Finish(effect_id=started.effect_id, status=EffectStatus.UNKNOWN))
    return rows.end(attempt, Paused([]))


def held_behind(people, earlier, key):
    """A later run of the thread, which waits because it makes the same call."""
    attempt = rows.running(people.otto, earlier.thread_id)
    return rows.end(attempt, Paused([], held=[guard.begin(attempt, rows.begin(key))]))


def give_up(people, run):
    card = run.reviews.get(status="pending")
    deciding.decide(person=people.otto, review_id=card.pk, body={"type": "give_up"})


@pytest.fixture
def run(people):
    """It has succeeded, after an operator gave up on its call."""
    run = lose_call(rows.running(people.quinn))
    give_up(people, run)
    return rows.end(rows.claim(run)[0], Succeeded({}))


def settle(client, who="otto", **body):
    path, headers = (
        f"/api/v1/effects/{Effect.objects.get().pk}/settle",
        {"x-api-key": create_token(who)},
    )
    return client.post(path, body, "application/json", headers=headers)


def test_one_lost_call_is_listed_and_counted_once(client, people):
    def listed():
        [card] = inbox(people.otto)
        assert client.get("/unknown").text.count('name="chosen"') == 1
        assert metrics.measure(people.otto).reviews["billing", "unknown_outcome"].count == 1
        return card.run

    client.force_login(people.otto)
    first = lose_call(rows.running(people.otto))
    lifecycle.cancel_run(person=people.otto, run_id=first.pk)
    for key in "call-2", "call-3":
        later = held_behind(people, first, key)
        assert listed() == later
        lifecycle.cancel_run(person=people.otto, run_id=later.pk)
        assert listed() == Review.objects.get(status="pending").run == first
    assert "Withdrew the review of transfer" in client.get(f"/runs/{later.pk}").text


def test_a_card_outlives_its_run_when_it_is_the_only_one_left(people, run):
    later = held_behind(people, run, "call-2")
    lifecycle.cancel_run(person=people.otto, run_id=later.pk)
    assert ([card.run for card in inbox(people.otto)], list(given_up(people.otto))) == ([later], [])
    give_up(people, later)
    assert [card.run for card in given_up(people.otto)] == [later]


@pytest.mark.parametrize(
    ("type", "status"), [("happened", "succeeded"), ("did_not_happen", "failed")]
)
def test_an_outcome_that_was_given_up_shows_until_it_is_settled(client, people, run, type, status):
    def signs():
        pages = [client.get(path).text for path in ("/runs", f"/runs/{run.pk}")]
        is_listed = str(effect.pk) in client.get("/unknown").text
        return [
            is_listed,
            *("</span> is unknown." in p and "status succeeded" not in p for p in pages),
        ]

    client.force_login(people.otto)
    effect = Effect.objects.get()
    assert signs() == [True] * 3
    form = {"effect": effect.pk, "tries": 1, "type": type, "message": "asked the bank"}
    assert client.post("/unknown", form).status_code == 302
    assert (rows.status(effect), rows.status(run), signs()) == (status, "succeeded", [False] * 3)
    entry = AuditEntry.objects.get(action=f"effect.{type}")
    assert (entry.actor, entry.detail["message"]) == ("otto", "asked the bank")


def test_the_api_finds_and_settles_it_once(client, run):
    def unknown():
        headers = {"x-api-key": create_token("otto")}
        return len(client.get("/api/v1/effects?status=unknown", headers=headers).json()["items"])

    assert unknown() == 1
    assert settle(client, type="happened").json()["status"] == "succeeded"
    again = settle(client, type="did_not_happen")
    assert (again.status_code, rows.status(Effect.objects.get()), unknown()) == (
        409,
        "succeeded",
        0,
    )


@pytest.mark.parametrize(
    ("who", "body", "status"),
    [
        ("rosa", {"type": "happened"}, 403),
        ("quinn", {"type": "happened"}, 403),
        ("otto", {"type": "give_up"}, 422),
        ("otto", {"type": "happened", "message": "\0"}, 422),
        ("otto", {"type": "happened", "tries": 2}, 409),
    ],
)
def test_a_wrong_settlement_changes_nothing(client, run, who, body, status):
    assert settle(client, who, **body).status_code == status
    assert Effect.objects.get().status == "unknown"


@pytest.mark.parametrize(
    ("type", "verdict"), [("happened", Duplicate), ("did_not_happen", Proceed)]
)
def test_a_late_settlement_frees_an_identical_call(client, people, run, type, verdict):
    later = held_behind(people, run, "call-2")
    settle(client, type=type)
    assert (rows.status(later), inbox(people.otto).count()) == ("queued", 0)
    assert isinstance(guard.begin(rows.claim(later)[0], rows.begin("call-2")), verdict)


def test_a_call_that_its_run_is_still_looking_into_is_not_settled(client, people):
    attempt = rows.running(people.otto)
    started = guard.begin(attempt, rows.begin())
    journal.finish(attempt, Finish(effect_id=started.effect_id, status=EffectStatus.UNKNOWN))
    assert settle(client, type="did_not_happen").status_code == 409
