"""A `preview` function runs before its card opens, and can neither block it nor run the tool."""

import json

import pytest

from tests.support.console import is_running
from tests.support.consoles import project

BALANCE = {"before": {"balance": 100}, "after": {"balance": 70}}
REFUSED = "A preview function may not call a tool, an @effect function or a model."
LOST = "A preview function held its process up or ended it."


@pytest.fixture(scope="module")
def console(consoles):
    with consoles.own("previews", project("preview_project")) as up:
        yield up


def preview_of(console, card):
    query = "SELECT value, problem FROM interlock_preview WHERE review_id = %s"
    return next(
        ((json.loads(value), problem) for value, problem in console.sql(query, card["id"])), None
    )


@pytest.mark.parametrize("agent", ["batched", "per_call", "ruled", "manager"])
def test_a_card_opens_with_its_preview(console, bench, agent):
    call = bench.call("withdraw", amount="30")
    if agent == "manager":
        call = bench.call("hand_over", plan=json.dumps([[call]]))
    run = console.start(agent, bench.plan(call))
    assert (preview_of(console, run.card()), bench.read()) == ((BALANCE, ""), [])
    [opened] = [entry for entry in run.list("audit") if entry["action"] == "review.opened"]
    assert opened["detail"]["preview"] == "shown"
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("succeeded", ["withdrew 30"])
    assert bench.read("previewed") == ["30"]


def test_a_plain_function_and_the_policy_can_have_one(console, bench, work):
    assert preview_of(console, console.start("node", work).card()) == ("2 fewer seats", "")
    run = console.start("batched", bench.plan(bench.call("transfer", amount=5)))
    assert preview_of(console, run.card()) == ("transfer would move 5", "")


def test_only_a_call_that_gets_a_card_is_previewed(console, bench):
    calls = [bench.call("withdraw", amount=amount) for amount in (666, 1, 30)]
    run = console.start("batched", bench.plan(calls))
    assert (preview_of(console, run.card()), bench.read("previewed")) == ((BALANCE, ""), ["30"])


@pytest.mark.parametrize(
    ("how", "problem"),
    [
        ("raises", "ConnectionError: the bank refused [masked:"),
        ("exits", "SystemExit: 3"),
        ("dies", LOST),
        ("sleeps", "It took more than 5 s, and was stopped."),
        ("holds the lock", LOST),
        ("calls the tool", REFUSED),
        ("calls its body", REFUSED),
        ("calls a model", REFUSED),
        ("floods", "Its answer has 200,002 characters, and the limit is 100,000."),
    ],
)
def test_a_failure_is_shown_and_the_call_can_be_approved(console, bench, how, problem):
    call = bench.call("withdraw", amount=30, how=how, pin="73914628")
    run = console.start("batched", bench.plan(call))
    value, said = preview_of(console, run.card())
    assert (value, said[: len(problem)], "73914628" in said) == (None, problem, False)
    assert (run.effects(), bench.read()) == ([], [])
    if how in ("sleeps", "holds the lock"):
        assert not is_running(bench.pids()[0])
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("succeeded", ["withdrew 30"])


def test_it_cannot_change_the_arguments_and_may_say_nothing(console, bench):
    meddling = bench.call("withdraw", amount=30, how="meddles", tags=[{}])
    silent = bench.call("withdraw", amount=30, how="says nothing")
    cards = console.start("batched", bench.plan([meddling, silent])).cards()
    found = {card["args"]["how"]: card for card in cards}
    assert found["meddles"]["args"] == meddling["args"]
    assert preview_of(console, found["says nothing"]) is None


def test_it_does_not_get_arguments_that_the_schema_refuses(console, bench):
    run = console.start("batched", bench.plan(bench.call("withdraw", amount=30, how=["x"])))
    assert preview_of(console, run.card()) == (None, "how: Input should be a valid string.")
    assert bench.read("previewed") == []


def test_a_cancel_stops_it_and_opens_no_card(console, bench):
    run = console.start("batched", bench.plan(bench.call("withdraw", amount=30, how="sleeps")))
    [pid] = bench.pids()
    run.cancel()
    assert (run.ending(), is_running(pid)) == ("cancelled", False)
    assert run.list("reviews", status="pending") == []
