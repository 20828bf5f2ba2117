import pytest

from tests.support.console import eventually


@pytest.mark.parametrize("agent", ["batched", "per_call"])
def test_a_cancelled_pause_tells_the_model_what_was_decided(console, bench, agent):
    run = console.start(agent, bench.plan([bench.call("transfer", amount=n) for n in (1, 2, 3)]))
    cards = {card["args"]["amount"]: card for card in run.cards()}
    console.decide(cards[1], "approve")
    console.decide(cards[2], "reject", message="wrong account")
    run.cancel()
    approved, rejected, undecided = console.start(agent, bench.plan(), after=run).results()
    assert "was not executed" in approved
    assert "wrong account" in rejected
    assert "was not executed" in undecided
    assert bench.read() == []


@pytest.mark.parametrize("agent", ["open", "hand_built", "appending"])
def test_a_cancel_mid_turn_keeps_each_calls_truth_and_heals_once(console, bench, agent):
    run = console.start(agent, bench.plan([bench.call("transfer", amount=1), bench.call("hold")]))
    eventually(lambda: sorted(run.effects()) == [("hold", "started"), ("transfer", "succeeded")])
    bench.pids()
    run.cancel()
    assert run.ending() == "cancelled"
    for _ in range(2):
        moved, held = console.start(agent, bench.plan(), after=run).results()
        assert (moved, held[:15]) == ("moved 1", "Outcome unknown")
    assert sorted(bench.read()) == ["held", "moved 1"]


def test_a_call_that_had_paused_is_not_reported_as_unknown(console, bench):
    run = console.start("open", bench.plan(bench.call("book")))
    run.card()
    run.cancel()
    assert run.effects() == [("book", "failed")]
    assert "had paused" in console.start("open", bench.plan(), after=run).results()[0]


def test_a_subgraph_that_keeps_its_own_history_heals_too(console, bench):
    run = console.start("remembering", {"result": bench.plan(bench.call("hold"))})
    bench.pids()
    run.cancel()
    assert run.ending() == "cancelled"
    again = console.start("remembering", {"result": bench.plan()}, after=run)
    assert again.ending() == "succeeded", again["error"]
    assert "Outcome unknown" in again["output"]["result"]["messages"][2]["content"]


def proposal(*ids):
    calls = [{"name": "transfer", "args": {}, "id": id} for id in ids]
    return {"type": "ai", "content": "", "tool_calls": calls}


def result(id, text):
    return {"type": "tool", "content": text, "tool_call_id": id}


@pytest.mark.parametrize("agent", ["open", "appending"])
def test_a_thread_that_is_already_broken_heals(console, bench, agent):
    user = {"type": "human", "content": "[]"}
    history = [result("z", "orphan"), user, proposal("a", "b"), user, result("b", "late")]
    history += [result("b", "twice"), proposal("a"), result("a", "same id, later turn"), user]
    broken = console.start(agent, {"messages": history})
    assert broken.ending() == "failed"
    assert "provider refuses" in broken["error"]
    healed = console.start(agent, bench.plan(), after=broken)
    told = [text[:31] for text in healed.results()]
    assert told == ["late", "This tool call was not executed", "same id, later turn"]


def test_a_result_that_comes_with_the_next_input_is_not_answered_twice(console, bench):
    run = console.start("batched", bench.plan(bench.call("transfer", id="mine", amount=1)))
    run.card()
    run.cancel()
    input = {"messages": [result("mine", "done by the caller"), *bench.plan()["messages"]]}
    assert console.start("batched", input, after=run).results() == ["done by the caller"]


@pytest.mark.parametrize("messages", [5, [{"content": "x"}], [{"role": "bogus", "content": "x"}]])
def test_an_input_that_the_graph_refuses_does_not_break_the_thread(console, bench, messages):
    first = console.start("open", bench.plan(bench.call("transfer", amount=1)))
    assert console.start("open", {"messages": messages}, after=first).ending() == "failed"
    assert console.start("open", bench.plan(), after=first).results() == ["moved 1"]


def test_writes_that_a_channel_refuses_do_not_break_the_thread(console):
    first = console.start("clashing", {"bench": "clash"})
    assert first.ending() == "failed"
    assert console.start("clashing", {"bench": "calm"}, after=first).ending() == "succeeded"
