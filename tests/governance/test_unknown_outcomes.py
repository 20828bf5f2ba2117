"""A call that may have happened is not repeated until somebody knows."""

import json

import pytest

from tests.support.console import eventually, is_running


@pytest.mark.parametrize("agent", ["journal", "retrying", "catching", "crew"])
@pytest.mark.parametrize("trouble", ["timeout", "doubt", "die"])
def test_no_retry_and_no_model_gets_past_an_unknown_outcome(console, bench, agent, trouble):
    run = console.start(agent, bench.plan(bench.call("pay", script=trouble)))
    assert run.card()["effect_id"] == run.list("effects")[0]["id"]
    assert (run["status"], run["spent"]["model_calls"]) == ("waiting", 1)
    assert run.effects() == [("pay", "unknown")]
    run.settle("happened", message="the bank has it")
    assert (run.results(), bench.read()) == (["the bank has it"], ["paid 1"])


def test_a_call_that_did_not_happen_runs_again_under_the_same_key(console, bench):
    run = console.start("retrying", bench.plan(bench.call("pay", script="lost ok")))
    run.settle("did_not_happen")
    assert (run.results(), bench.read()) == (["receipt 1"], ["paid 1"])
    assert bench.read("keys") == [run.list("effects")[0]["idempotency_key"]] * 2


def test_after_giving_up_an_identical_call_opens_a_new_card(console, bench):
    call = bench.call("pay", script="timeout")
    run = console.start("journal", bench.plan(call, call))
    run.settle("give_up")
    run.settle("happened", message="found it")
    gave_up, twin = run.results()
    assert gave_up.startswith("Outcome unknown")
    assert (twin[:16], twin[-8:], bench.read()) == ("ALREADY_EXECUTED", "found it", ["paid 1"])


@pytest.mark.parametrize(("verdict", "payments"), [("happened", 1), ("did_not_happen", 2)])
def test_a_later_run_is_held_and_one_settlement_closes_both_cards(
    console, bench, verdict, payments
):
    call = bench.call("pay", script="hang ok")
    first = console.start("journal", bench.plan(call))
    bench.pids()
    first.cancel()
    assert first.ending() == "cancelled"
    later = console.start("journal", bench.plan(call), after=first)
    assert later.card()["effect_id"] == first.card()["effect_id"]
    first.settle(verdict)
    assert ("ALREADY_EXECUTED" in later.results()[-1]) == (verdict == "happened")
    assert bench.read() == ["paid 1"] * payments
    assert [card["status"] for card in later.list("reviews")] == ["decided"]


def test_an_irreversible_call_that_was_confirmed_after_its_run_is_not_repeated(console, bench):
    call = bench.call("wire", script="timeout")
    first = console.start("journal", bench.plan(call))
    first.card()
    first.cancel()
    first.settle("happened")
    assert (
        "ALREADY_EXECUTED" in console.start("journal", bench.plan(call), after=first).results()[1]
    )
    assert bench.read() == ["paid 1"]


def test_a_timeout_is_seen_behind_the_tools_own_error_handling(console, bench):
    run = console.start("journal", bench.plan(bench.call("soften")))
    assert run.card()["kind"] == "unknown_outcome"
    run.cancel()


def test_a_call_that_could_not_connect_is_retried_and_each_try_is_on_record(console, bench):
    run = console.start("retrying", bench.plan(bench.call("wire", script="refused refused ok")))
    assert (run.results(), run.list("reviews")) == (["receipt 1"], [])
    tries = [(e["action"], e["detail"]["try"]) for e in run.list("audit") if "try" in e["detail"]]
    assert [action[7:] for action, _ in tries[1::2]] == ["failed", "failed", "succeeded"]
    assert [number for _, number in tries] == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("trouble", ["timeout", "die"])
def test_a_reader_raises_no_alarm(console, bench, trouble):
    run = console.start("retrying", bench.plan(bench.call("peek", script=f"{trouble} ok")))
    assert (run.results(), run.list("reviews")) == (["receipt 1"], [])


def test_an_idempotent_call_is_tried_again_with_its_key(console, bench):
    run = console.start("journal", bench.plan(bench.call("upsert", script="timeout die ok")))
    assert (run.results(), run.list("reviews")) == (["receipt 1"], [])
    assert (len(bench.read("keys")), len(set(bench.read("keys")))) == (3, 1)


def test_an_idempotent_call_stays_in_doubt_when_its_later_tries_fail(console, bench):
    run = console.start("retrying", bench.plan(bench.call("upsert", script="timeout refused")))
    assert (run.card()["kind"], len(bench.read("keys"))) == ("unknown_outcome", 3)
    run.cancel()


@pytest.mark.parametrize(
    ("script", "told"),
    [("timeout", "found at the bank"), ("die", "found at the bank"), ("lost ok", "receipt 7")],
)
def test_a_reconcile_function_settles_it_without_a_person(console, bench, script, told):
    run = console.start(
        "journal", bench.plan(bench.call("wire_by_file", amount="7", script=script))
    )
    assert (run.results(), run.list("reviews"), bench.read()) == ([told], [], ["paid 7"])
    assert bench.read("reconciled") == [f"{bench.read('keys')[0]} 7"]


def test_a_call_that_never_arrives_is_not_tried_for_ever(console, bench):
    run = console.start("retrying", bench.plan(bench.call("wire_by_file", script="lost")))
    assert "did not take effect" in run.results()[0]
    assert len(bench.read("keys")) == 3


def test_a_person_is_asked_when_the_reconcile_function_fails(console, bench):
    bench.touch("bank is down")
    call = bench.call("wire_by_file", script="timeout")
    run = console.start("journal", bench.plan(call))
    assert "the bank is down" in run.card()["description"]
    run.cancel()
    (bench.folder / "bank is down").unlink()
    assert "found at the bank" in console.start("journal", bench.plan(call), after=run).results()[1]
    assert ([card["decision"] for card in run.list("reviews")], bench.read()) == (
        ["happened"],
        ["paid 1"],
    )


def test_a_timeout_kills_the_tool_and_leaves_its_outcome_unknown(console, bench):
    run = console.start("retrying", bench.plan(bench.call("timed_pay", script="hang")))
    assert "timeout of 1s" in run.card()["description"]
    assert (any(map(is_running, bench.pids())), bench.read()) == (False, ["paid 1"])
    run.cancel()


def test_a_readers_timeout_is_a_failure_that_retries_can_use_up(console, bench):
    run = console.start("retrying", bench.plan(bench.call("timed_peek", script="hang")))
    assert "failed after 3 attempts with TimeoutError" in run.results()[0]
    assert (len(bench.pids()), any(map(is_running, bench.pids()))) == (3, False)


def test_the_agents_own_timeout_still_stops_an_async_tool(console, bench):
    run = console.start("impatient", bench.plan(bench.call("await_forever")))
    assert (run.results(), run.effects()) == (["too slow"], [("await_forever", "unknown")])
    run.settle("give_up")


def test_a_siblings_error_does_not_cut_a_payment_short(console, bench):
    run = console.start(
        "journal", bench.plan([bench.call("slow_wire"), bench.call("stumble", times=1)])
    )
    eventually(lambda: len(run.effects()) == 2 and ("stumble", "failed") in run.effects())
    bench.pids()
    bench.touch("release")
    assert (run.ending(), run.list("reviews")) == ("failed", [])
    assert ("slow_wire", "succeeded") in run.effects()


def delegation(bench, *calls, tool="delegate", **args):
    return bench.call(tool, plan=json.dumps([[call] for call in calls]), **args)


def test_a_subagents_tool_is_entered_again_and_only_its_inner_call_is_unknown(console, bench):
    inner = bench.call("pay", amount=1), bench.call("pay", amount=2, script="die")
    run = console.start("foreman", bench.plan(delegation(bench, *inner)))
    assert run.card()["args"]["amount"] == 2
    assert run.effects() == [("delegate", "started"), ("pay", "succeeded"), ("pay", "unknown")]
    run.settle("happened", message="second paid")
    assert (run.results(), bench.read()) == (["second paid"], ["paid 1", "paid 2"])


def test_healing_reports_a_subagents_inner_calls(console, bench):
    inner = bench.call("pay", amount=1), bench.call("pay", amount=2, script="hang")
    run = console.start("foreman", bench.plan(delegation(bench, *inner)))
    bench.pids()
    run.cancel()
    assert (run.ending(), run.card()["tool"]) == ("cancelled", "pay")
    [told] = console.start("foreman", bench.plan(), after=run).results()
    assert [line.rpartition(": ")[2] for line in told.splitlines()[-2:]] == [
        "succeeded",
        "outcome unknown",
    ]


def test_two_subagents_in_one_tool_node_keep_their_own_state(console, bench):
    late = delegation(bench, bench.call("transfer", amount=1), delay=0.5)
    run = console.start(
        "crew", bench.plan([late, delegation(bench, bench.call("transfer", amount=2))])
    )
    for _ in range(2):
        run.decide("approve")
    assert (run.results(), sorted(bench.read())) == (["moved 1", "moved 2"],) * 2


def test_a_subagent_without_checkpoints_is_one_effect(console, bench):
    inner = bench.call("pay", amount=1), bench.call("pay", amount=2, script="timeout")
    run = console.start("one_shot", bench.plan(delegation(bench, *inner, tool="once")))
    cards = {card["tool"]: card for card in run.cards()}
    console.decide(cards["pay"], "happened", who="otto", message="second paid")
    console.decide(cards["once"], "did_not_happen", who="otto")
    assert (run.results(), bench.read()) == (["second paid"], ["paid 1", "paid 2"])


def test_operators_settle_in_bulk_and_reviewers_cannot(console, bench):
    calls = [bench.call("pay", amount=n, script="timeout") for n in (1, 2)]
    run = console.start("journal", bench.plan(calls))
    body = {"review_ids": [card["id"] for card in run.cards()], "type": "happened"}
    statuses = [
        [item["status"] for item in console.api("POST", "decisions", who, json=body)["items"]]
        for who in ("rosa", "otto", "otto")
    ]
    assert (statuses, run.ending()) == ([[403, 403], [200, 200], [409, 409]], "succeeded")
