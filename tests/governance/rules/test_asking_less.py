"""Grants and limits, with each way in which a graph makes its calls."""

import pytest


@pytest.mark.parametrize("agent", ["batched", "per_call", "open", "hand_built"])
@pytest.mark.parametrize("together", [False, True])
def test_one_decision_takes_a_run_through_its_like_calls(console, bench, agent, together):
    calls = [bench.call("transfer", amount=amount) for amount in (101, 102, 103)]
    run = console.start(agent, bench.plan(*([calls] if together else calls)))
    first = min(run.cards(), key=lambda card: card["created_at"])
    console.decide(first, "approve", grant={"pinned": ["bench"]})
    assert (run.ending(), sorted(bench.read())) == (
        "succeeded",
        [f"moved {n}" for n in (101, 102, 103)],
    )
    [grant] = run.list("grants")
    assert (grant["used"], grant["status"], run.actions().count("grant.used")) == (2, "ended", 2)


@pytest.mark.parametrize("agent", ["batched", "per_call", "open", "hand_built"])
def test_calls_that_are_made_together_share_their_limit(console, bench, agent):
    calls = [bench.call("transfer", amount=amount) for amount in (41, 42, 43)]
    run = console.start(agent, bench.plan(calls))
    card = run.card()
    assert "allows up to a total amount of 100" in card["over_limit"]
    console.decide(card, "approve", grant={}, status=422)
    console.decide(card, "approve")
    assert (run.ending(), len(bench.read()), len(run.list("reviews"))) == ("succeeded", 3, 1)
