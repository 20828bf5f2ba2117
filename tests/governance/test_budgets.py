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
