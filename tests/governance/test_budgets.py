import json

import pytest

from tests.support.console import is_running


def test_budgets_are_on_by_default(console, bench):
    run = console.start("open", bench.plan(bench.call("transfer", amount=1)))
    assert run.ending() == "succeeded"
    assert run["budgets"] == {
        "tool_calls": 200,
        "model_calls": 200,
        "tokens": 2e6,
        "active_time": 3600,
    }
    assert [run["spent"][name] for name in ("tool_calls", "model_calls", "tokens")] == [1, 2, 200]


@pytest.mark.parametrize(
    ("agent", "budget", "done"),
    [
        ("thrifty_tools", "tool_calls budget of 3", ["moved 1", "paid 1"]),
        ("thrifty_model", "model_calls budget of 3", ["moved 1", "paid 1"]),
        ("thrifty_tokens", "tokens budget of 250", ["moved 1"]),
    ],
)
def test_a_budget_counts_across_pauses_and_subagents(console, bench, agent, budget, done):
    inner = json.dumps([[bench.call("pay")]] * 10)
    plan = bench.plan(bench.call("transfer", amount=1), bench.call("delegate", plan=inner))
    run = console.start(agent, plan)
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("failed", done)
    assert budget in run["error"]
    assert run.list("audit")[-1]["owner"] == "policy"
    assert console.start(agent, bench.plan(), after=run).ending() == "succeeded"


def test_cost_is_exact_across_parallel_subagents_a_pause_and_a_crash(console, bench):
    inner = [json.dumps([[bench.call("peek", amount=n)]]) for n in range(3)]
    plan = bench.plan(
        [bench.call("delegate", plan=each) for each in inner], bench.call("pay", script="die")
    )
    run = console.start("foreman", plan)
    run.settle("happened")
    assert run.ending() == "succeeded"
    [used] = console.api("GET", "usage", params={"run": run.id})["items"]
    assert (used["model"], used["input_tokens"], used["output_tokens"]) == ("planned-1", 810, 90)
    assert (run["spent"]["model_calls"], run["cost"]) == (9, {"EUR": "0.000144"})


def test_only_calls_that_get_the_same_result_count_as_repeats(console, bench):
    loop = [bench.call("peek", amount=amount) for n in range(5) for amount in (n + 1, 0)]
    runs = [
        console.start("journal_gated", bench.plan(*calls, bench.call("transfer", amount=1)))
        for calls in (loop, [bench.call("peek")] * 5)
    ]
    for run in runs:
        run.card()
    assert [run["runaway_signs"] for run in runs] == [[], ["Made the same call 5 times"]]
    for run in runs:
        run.cancel()


def test_parallel_calls_cannot_overdraw_the_budget(console, bench):
    run = console.start("thrifty_tools", bench.plan([bench.call("pay")] * 8))
    assert (run.ending(), len(bench.read()), run.list("reviews")) == ("failed", 3, [])


def test_the_time_limit_kills_like_a_cancel(console, bench):
    run = console.start("thrifty_time", bench.plan(bench.call("resist", by="daemon")))
    pids = bench.pids(2)
    assert (run.ending(), any(map(is_running, pids))) == ("failed", False)
    assert "active_time budget of 3s" in run["error"]
    run.settle("give_up")


def test_time_counts_across_attempts_and_not_while_waiting(console, bench):
    run = console.start("thrifty_time", bench.plan(bench.call("transfer", amount=1)))
    card = run.card()
    spent = run["spent"]["active_time"]
    assert 0 < spent == run["spent"]["active_time"]
    console.sql("UPDATE interlock_run SET active_time = 3 WHERE id = %s", run.id)
    console.decide(card, "approve")
    assert (run.ending(), bench.read()) == ("failed", [])
