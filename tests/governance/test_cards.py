import json

import pytest

from tests.support.console import eventually

modes = pytest.mark.parametrize("mode", ["batched", "per_call"])


@modes
def test_four_calls_of_one_turn_get_four_different_decisions(console, bench, mode):
    run = console.start(mode, bench.plan([bench.call("transfer", amount=n) for n in (1, 2, 3, 4)]))
    cards = {card["args"]["amount"]: card for card in run.cards()}
    assert (run["status"], bench.read()) == ("waiting", [])
    console.decide(cards[4], "respond", message="done at the bank")
    console.decide(cards[2], "edit", args=cards[2]["args"] | {"amount": 22})
    console.decide(cards[3], "reject", message="not this one")
    console.decide(cards[1], "approve")
    told = "\n".join(run.results())
    assert sorted(bench.read()) == ["moved 1", "moved 22"]
    assert all(words in told for words in ("done at the bank", "not this one", "Do not retry"))
    assert sorted(effect["args"]["amount"] for effect in run.list("effects")) == [1, 22]


@modes
def test_an_edit_is_checked_against_the_tools_own_schema(console, bench, mode):
    run = console.start(mode, bench.plan(bench.call("transfer", amount=1)))
    args = run.card()["args"]
    refused = run.decide("edit", status=422, args=args | {"memo": 5, "runtime": {}})
    assert set(refused["fields"]) == {"args.memo", "args.runtime"}
    run.decide("edit", args=args | {"memo": "optional, and not proposed"})
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 1"])


@modes
def test_a_predicate_chooses_which_calls_get_a_card(console, bench, mode):
    calls = [bench.call("transfer", amount=n) for n in (5, 500, 6)]
    run = console.start(f"fickle_{mode}", bench.plan(calls))
    card = run.card()
    assert (card["args"]["amount"], card["allowed"]) == (500, ["approve", "edit", "reject"])
    console.decide(card, "reject")
    assert (run.ending(), sorted(bench.read())) == ("succeeded", ["moved 5", "moved 6"])


@modes
@pytest.mark.parametrize("type", ["reject", "edit"])
def test_the_proposed_call_does_not_run_when_its_gate_disappears(console, bench, mode, type):
    run = console.start(f"fickle_{mode}", bench.plan(bench.call("transfer", amount=500)))
    card = run.card()
    bench.touch("ungate")
    console.decide(card, type, **({"args": card["args"] | {"amount": 1}} if type == "edit" else {}))
    assert "was not executed" in run.results()[0]
    assert bench.read() == []


@modes
def test_a_call_id_that_is_reused_in_a_later_turn_is_a_new_call(console, bench, mode):
    other, call = (bench.call("transfer", id="call_0", amount=n) for n in (6, 7))
    run = console.start(mode, bench.plan(other, call, call))
    for type in ("reject", "approve"):
        run.decide(type)
    assert run.card()["repeat_of"] == run.list("effects")[0]["id"]
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 7"] * 2)


@modes
@pytest.mark.parametrize("id", ["", "same"])
def test_calls_that_cannot_be_told_apart_fail_closed(console, bench, mode, id):
    run = console.start(mode, bench.plan([bench.call("transfer", id=id, amount=n) for n in (1, 2)]))
    assert (run.ending(), bench.read(), run.list("reviews")) == ("failed", [], [])
    assert "empty or repeated ids" in run["error"]


def test_retry_middleware_outside_the_gate_does_not_ask_twice(console, bench):
    run = console.start("retry_outside", bench.plan(bench.call("stumble", times=2)))
    run.decide("approve")
    assert run.results() == ["steady"]
    assert (len(run.list("reviews")), bench.read()) == (1, ["tried"] * 3)


def test_the_veto_reaches_into_a_subagent(console, bench):
    plan = json.dumps([[bench.call("transfer", amount=500)]])
    run = console.start("manager", bench.plan(bench.call("hand_over", plan=plan)))
    card = run.card()
    console.decide(card, "edit", status=422, args=card["args"] | {"amount": 1.5})
    bench.touch("ungate")
    console.decide(card, "reject", message="no")
    assert "rejected" in run.results()[0]
    assert bench.read() == []


def test_a_tool_asks_only_when_an_argument_is_missing(console, bench):
    run = console.start("open", bench.plan(bench.call("book", city="Oslo"), bench.call("book")))
    assert (run.card()["kind"], run.card()["value"]) == ("question", {"question": "Which city?"})
    run.decide("respond", value="Lima")
    assert (run.ending(), bench.read()) == ("succeeded", ["booked Oslo", "booked Lima"])
    assert run.effects() == [("book", "succeeded")] * 2


def test_a_pause_waits_for_a_sibling_and_the_resume_does_not_repeat_it(console, bench):
    run = console.start("hand_built", bench.plan([bench.call("hold"), bench.call("book")]))
    eventually(lambda: "effect.paused" in run.actions() and bench.read())
    assert run["status"] == "running"
    bench.touch("release")
    run.decide("respond", value="Lima")
    assert run.results() == ["released", "booked"]
    assert bench.read() == ["held", "booked Lima"]


def test_tools_that_a_node_calls_itself_are_not_repeated_on_resume(console, bench):
    run = console.start("direct", {"bench": str(bench.folder)})
    run.decide("respond", value=True)
    assert (run.ending(), bench.read()) == ("succeeded", ["tried"] * 2)
    assert run["output"]["result"] == ["steady", "steady", True]


def test_each_question_of_a_node_gets_its_own_answer(console):
    run = console.start("interview", {})
    run.decide("respond", value="")
    assert "whole number" in run.decide("respond", status=422, value="old")["detail"]
    run.decide("respond", value=None)
    assert (run.ending(), run["output"]) == ("succeeded", {"result": ["", None]})


@pytest.mark.parametrize(
    ("type", "ending", "done"),
    [("approve", "succeeded", ["prepared", "acted"]), ("reject", "cancelled", ["prepared"])],
)
def test_a_breakpoint_is_a_card_and_not_a_success(console, bench, type, ending, done):
    run = console.start("stepping", {"bench": str(bench.folder)})
    assert run.card()["value"] == {"next": ["act"]}
    run.decide(type)
    assert (run.ending(), bench.read()) == (ending, done)


def test_tools_that_ask_side_by_side_each_get_their_own_answer(console, bench):
    run = console.start("hand_built", bench.plan([bench.call("book"), bench.call("book")]))
    for city in ("Lima", "Oslo"):
        run.decide("respond", value=city)
    assert (run.ending(), bench.read()) == ("succeeded", ["booked Lima", "booked Oslo"])


def test_a_replayed_tool_does_not_leave_its_answer_to_the_next_question(console, bench):
    run = console.start("tool_then_node", {"bench": str(bench.folder)})
    for answer in ("Lima", "second", "third"):
        run.decide("respond", value=answer)
    assert (run.ending(), bench.read()) == ("succeeded", ["booked Lima"])
    assert run["output"]["result"] == ["second", "third"]


def test_an_answer_that_the_agents_own_validator_refuses_is_asked_for_again(console):
    run = console.start("picky", {})
    run.decide("respond", value=3)
    [(problem,)] = console.sql(
        "SELECT problem FROM interlock_review WHERE id = %s", run.card()["id"]
    )
    assert "it must be even" in problem
    run.decide("respond", value=4)
    assert (run.ending(), run["output"]) == ("succeeded", {"result": 4})


def test_a_crash_at_a_subgraphs_breakpoint_does_not_pass_it(console, bench):
    run = console.start("nested_breakpoint", {"bench": str(bench.folder)})
    assert (run.card()["value"], bench.read()) == ({"next": ["act"]}, ["prepared"])
    assert "run.queued" in run.actions()
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("succeeded", ["prepared", "acted"])
