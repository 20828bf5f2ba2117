"""One run's yes never stands for another's no."""

import pytest


def order(console, bench, agent, amount, stock="some", after=None):
    given = {"bench": str(bench.folder), "amount": amount, "stock": stock}
    return console.start(agent, given, after, context={"bench": str(bench.folder)})


def answered(run, answer):
    run.decide("respond", value=answer)
    return run


@pytest.mark.parametrize("agent", ["joined", "joined_late", "deferred", "joined_inside"])
def test_a_cancelled_run_leaves_no_branch_waiting(console, bench, agent):
    first = answered(order(console, bench, agent, 7, "slow"), "yes")
    bench.pids()
    first.cancel()
    second = answered(order(console, bench, agent, 900, after=first), "no")
    assert (second.ending(), bench.read()) == ("succeeded", [])
    third = answered(order(console, bench, agent, 8, after=second), "yes")
    assert (third.ending(), bench.read()) == ("succeeded", ["paid 8"])


def test_nor_does_one_that_has_ended_by_itself(console, bench):
    first = answered(order(console, bench, "joined", 7, "none"), "yes")
    assert first.ending() == "succeeded"
    second = answered(order(console, bench, "joined", 900, after=first), "no")
    assert (second.ending(), bench.read()) == ("succeeded", [])


@pytest.mark.parametrize("agent", ["cached", "cached_task"])
def test_an_answer_is_never_cached(console, bench, agent):
    assert answered(order(console, bench, agent, 7), "yes").ending() == "succeeded"
    assert answered(order(console, bench, agent, 900), "no").ending() == "succeeded"
    assert bench.read() == ["paid 7"]
    assert len(bench.read("looked")) == (agent == "cached")
