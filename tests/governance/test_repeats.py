"""Identical calls, remembered rejections, and plain functions with `@effect`."""

import pytest

from tests.support.console import eventually


def test_an_irreversible_call_runs_once_however_its_arguments_are_spelt(console, bench):
    spellings = [{"amount": 1}, {"amount": "1"}, {"amount": 1.0, "script": "ok"}, {}, {"amount": 2}]
    run = console.start("journal", bench.plan(*(bench.call("wire", **args) for args in spellings)))
    first, *repeats, other = run.results()
    assert (first, other, bench.read()) == ("receipt 1", "receipt 2", ["paid 1", "paid 2"])
    assert all(told.startswith("ALREADY_EXECUTED") and told.endswith(first) for told in repeats)


@pytest.mark.parametrize("agent", ["journal", "crew"])
def test_of_identical_irreversible_calls_at_once_one_runs(console, bench, agent):
    run = console.start(agent, bench.plan([bench.call("slow_wire")] * 4))
    bench.pids()
    bench.touch("release")
    assert sorted(told[:9] for told in run.results()) == ["ALREADY_E"] * 3 + ["receipt 1"]
    assert bench.read() == ["paid 1"]


@pytest.mark.parametrize("tool", ["pay", "upsert", "peek"])
def test_other_identical_calls_run_with_keys_of_their_own(console, bench, tool):
    run = console.start("journal", bench.plan(bench.call(tool), bench.call(tool)))
    assert (run.results(), len(set(bench.read("keys")))) == (["receipt 1"] * 2, 2)


def test_only_a_card_that_is_marked_as_a_repeat_lets_an_irreversible_call_repeat(console, bench):
    call = bench.call("wire")
    run = console.start("journal_gated", bench.plan([call, call], call))
    for card in run.cards():
        assert card["repeat_of"] is None
        console.decide(card, "approve")
    assert (run.card()["repeat_of"], bench.read()) == (run.list("effects")[0]["id"], ["paid 1"])
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("succeeded", ["paid 1"] * 2)


def test_a_command_is_replayed_whole_and_its_repeat_is_text_only(console, bench):
    stamp = bench.call("stamp")
    run = console.start("crew", bench.plan([stamp, bench.call("book")], stamp))
    run.decide("respond", value="Lima")
    assert (run.ending(), bench.read().count("stamped")) == ("succeeded", 1)
    stamps = [
        m for m in run["output"]["messages"] if m["type"] == "tool" and "stamp" in m["content"]
    ]
    assert [message["artifact"] for message in stamps] == [[1], None]


@pytest.mark.parametrize("agent", ["batched", "per_call"])
@pytest.mark.parametrize(("repeats", "ending"), [(2, "succeeded"), (3, "failed")])
def test_a_model_that_insists_is_refused_without_a_card(console, bench, agent, repeats, ending):
    again = [bench.call("transfer", amount="9")] * repeats
    run = console.start(agent, bench.plan(bench.call("transfer", amount=9), *again))
    run.decide("reject", message="not today")
    assert (run.ending(), len(run.list("reviews")), bench.read()) == (ending, 1, [])
    refusals = [entry for entry in run.list("audit") if entry["action"] == "call.refused"]
    assert [entry["owner"] for entry in refusals] == ["policy"] * repeats
    assert "not today" in refusals[0]["detail"]["reason"]


def test_a_rejection_is_remembered_when_the_gate_has_gone(console, bench):
    call = bench.call("transfer", amount=500)
    run = console.start("fickle_batched", bench.plan(call, call))
    card = run.card()
    bench.touch("ungate")
    console.decide(card, "reject")
    assert ("already rejected" in run.results()[1], bench.read()) == (True, [])


def test_a_repeat_beside_a_new_call_leaves_one_card(console, bench):
    old, new = (bench.call("transfer", amount=n) for n in (1, 2))
    run = console.start("batched", bench.plan(old, [old, new]))
    run.decide("reject")
    assert run.decide("approve")["args"]["amount"] == 2
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 2"])


def test_rejecting_one_of_two_identical_calls_lets_the_other_run(console, bench):
    run = console.start("batched", bench.plan([bench.call("transfer", amount=1)] * 2))
    for card, type in zip(run.cards(), ("reject", "approve"), strict=True):
        console.decide(card, type)
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 1"])


def test_a_gate_that_allows_no_rejection_is_opened_and_the_guard_refuses(console, bench):
    run = console.start("only_approve", bench.plan(bench.call("pay"), bench.call("pay")))
    run.decide("reject")
    assert "already rejected" in run.results()[1]
    assert (len(run.list("reviews")), bench.read()) == (1, [])


def test_a_new_message_may_ask_again(console, bench):
    plan = bench.plan(bench.call("transfer", amount=1))
    first = console.start("batched", plan)
    first.decide("reject")
    first.ending()
    second = console.start("batched", plan, after=first)
    second.decide("approve")
    assert (second.ending(), bench.read()) == ("succeeded", ["moved 1"])


def test_an_effect_before_a_tools_question_runs_once(console, bench):
    run = console.start("journal", bench.plan(bench.call("checkout", script="ok")))
    run.decide("respond", value="yes")
    assert (run.results(), bench.read()) == (["{'receipt': 'receipt 1'} yes"], ["paid 1"])


def test_a_tool_cannot_catch_the_pause_of_an_effect_inside_it(console, bench):
    run = console.start("journal", bench.plan(bench.call("checkout", script="timeout")))
    assert run.settle("happened", message="charged")["tool"] == "charge"
    run.decide("respond", value="yes")
    assert (run.results(), bench.read()) == (["charged yes"], ["paid 1"])


@pytest.mark.parametrize(("verdict", "ending"), [("happened", "succeeded"), ("give_up", "failed")])
def test_an_effect_in_a_node_is_guarded_like_a_tool(console, bench, verdict, ending):
    run = console.start("paying_node", {"bench": str(bench.folder), "result": "die"})
    assert run.card()["args"] == {"bench": str(bench.folder), "amount": 1, "script": "die"}
    run.settle(verdict)
    assert (run.ending(), bench.read()) == (ending, ["paid 1"])


def test_a_nodes_retry_policy_does_not_repeat_its_effect(console, bench):
    run = console.start("retried_node", {"bench": str(bench.folder)})
    assert (run.ending(), len(bench.read("tries")), bench.read()) == ("succeeded", 3, ["paid 1"])


def test_an_irreversible_effect_whose_arguments_drift_is_not_run_again(console, bench):
    run = console.start("drifting_node", {"bench": str(bench.folder)})
    run.decide("respond", value=True)
    assert (run.ending(), len(bench.read())) == ("failed", 1)
    assert "other arguments" in run["error"]


def test_a_name_in_the_policy_that_matches_nothing_is_a_warning(console):
    eventually(lambda: "[tools.tranfser] matches no tool" in console.log)
    assert "Did you mean 'transfer'?" in console.log
    assert "wire_by_*" not in console.log


def with_habit(console, bench, habit, after=None):
    return console.start("habits", {"bench": str(bench.folder), "result": habit}, after)


@pytest.mark.parametrize(
    ("habit", "done"), [("falls_back", "paid 1"), ("spins", "paid 1"), ("hurries", "swiped")]
)
def test_code_that_catches_a_lost_outcome_starts_nothing_more(console, bench, habit, done):
    run = with_habit(console, bench, habit)
    console.decide(run.cards()[0], "happened", who="otto")
    assert (run.ending(), bench.read()) == ("succeeded", [done])


@pytest.mark.parametrize(
    ("habit", "done"),
    [
        ("tries_another_card", ["strong"]),
        ("retries_each", ["weak", "b", "c"]),
        ("has_namesakes", ["card", "invoice 1", "invoice 2"]),
    ],
)
def test_code_that_runs_again_takes_the_path_that_it_took(console, bench, habit, done):
    run = with_habit(console, bench, habit)
    run.decide("respond", value=True)
    assert (run.ending(), bench.read()) == ("succeeded", done)


@pytest.mark.parametrize(
    ("answer", "outcome"), [("give_up", "unknown"), ("did_not_happen", "failed")]
)
def test_a_fallback_after_an_unrecognised_error_is_taken_again(console, bench, answer, outcome):
    run = with_habit(console, bench, "passes_an_odd_error")
    doubt, question = sorted(run.cards(), key=lambda card: card["kind"] != "unknown_outcome")
    console.decide(doubt, answer, who="otto")
    console.decide(question, "respond", value=True)
    assert (run.ending(), bench.read()) == ("succeeded", ["strong"])
    assert run.effects() == [("swipe", outcome), ("swipe", "succeeded")]


def test_an_effect_in_a_thread_pool_runs_once_in_each_run(console, bench):
    run = None
    for count in (1, 2):
        run = with_habit(console, bench, "uses_a_pool", after=run)
        run.decide("respond", value=True)
        assert (run.ending(), bench.read()) == ("succeeded", ["pooled"] * count)
