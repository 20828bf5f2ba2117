import json

import pytest

from tests.support.shapes import inbox_request

gates = pytest.mark.parametrize(
    "agent", ["batched", "per_call", "open", "hand_built", "inbox_agent"]
)


def verdicts(run):
    entries = [entry for entry in run.list("audit") if entry["action"].startswith("policy.")]
    assert {entry["owner"] for entry in entries} <= {"policy"}
    return [(entry["action"], entry["detail"]["rule"]) for entry in entries]


@gates
def test_a_rule_allows_or_denies_with_no_card(pay, bench, agent):
    allowed, denied = pay(agent, 5), pay(agent, 20000)
    assert allowed.results() == ["moved 5"]
    assert 'The rule "never this much" denies this call' in denied.results()[0]
    assert (bench.read(), allowed.list("reviews"), denied.list("reviews")) == (["moved 5"], [], [])
    # A request of hand-written code, and the call that follows it, are judged apart.
    times = 2 if agent == "inbox_agent" else 1
    assert verdicts(allowed) == [("policy.allowed", "petty cash")] * times
    assert verdicts(denied) == [("policy.denied", "never this much")] * times


def test_a_verdict_names_the_policy_that_is_on_record(console, pay):
    run = pay("open", 5)
    run.ending()
    [entry] = run.list("audit", action="policy.allowed")
    [loaded] = console.api("GET", "audit", params={"action": "policy.loaded"})["items"]
    assert entry["detail"]["policy"] == loaded["detail"]["policy"] != ""
    assert loaded["detail"]["rules"][0]["when"] == "args.amount > 10000"


@gates
def test_a_call_that_code_and_rule_both_gate_gets_one_card(pay, bench, agent):
    run = pay(agent, 200)
    assert [rule["name"] for rule in run.card()["rules"]] == ["one look"]
    run.decide("approve")
    assert (run.ending(), bench.read(), len(run.list("reviews"))) == ("succeeded", ["moved 200"], 1)


def test_with_no_matching_rule_the_agents_own_gate_stands(pay):
    assert pay("batched", 50).card()["rules"] == []
    assert pay("open", 50).results() == ["moved 50"]
    assert pay("batched", 5, who="quinn").card()["rules"] == []


@pytest.mark.parametrize("agent", ["open", "hand_built", "catching"])
def test_an_ungated_call_can_be_edited_answered_and_rejected(console, bench, agent):
    run = console.start(
        agent, bench.plan([bench.call("transfer", amount=n) for n in (5, 101, 102, 103)])
    )
    cards = {card["args"]["amount"]: card for card in run.cards()}
    assert bench.read() == ["moved 5"]
    console.decide(cards[101], "edit", status=422, args=cards[101]["args"] | {"amount": "x"})
    console.decide(cards[101], "edit", args=cards[101]["args"] | {"amount": 50})
    console.decide(cards[102], "respond", message="done by hand")
    console.decide(cards[103], "reject", message="not this")
    _, edited, answered, rejected = run.results()
    assert ('"amount":50' in edited, edited.endswith("moved 50")) == (True, True)
    assert (answered, "not this" in rejected) == ("done by hand", True)
    assert bench.read() == ["moved 5", "moved 50"]
    assert [effect["args"]["amount"] for effect in run.list("effects")] == [5, 50]


def test_one_turn_may_be_allowed_denied_and_reviewed_at_once(console, bench):
    calls = [bench.call("transfer", amount=n) for n in (5, 20000, 200)]
    run = console.start("batched", bench.plan(calls))
    run.decide("approve")
    assert (run.ending(), sorted(bench.read())) == ("succeeded", ["moved 200", "moved 5"])


@pytest.mark.parametrize(
    ("agent", "tool", "args"),
    [
        ("batched", "transfer", {"amount": "20000"}),
        ("open", "transfer", {"amount": "20000"}),
        ("typed", "pay_out", {"amount": "10000.01"}),
        ("typed", "pay_out", {"amount": "10000.000000000000000001"}),
        ("typed", "pay_out", {"amount": 1, "country": "xx"}),
    ],
)
def test_a_condition_sees_what_the_tool_would_get(pay, bench, agent, tool, args):
    assert "denies this call" in pay(agent, tool=tool, **args).results()[0]
    assert bench.read() == []


def test_text_with_a_nul_gets_a_card_that_says_why(pay, bench):
    card = pay("typed", 1, "pay_out", country="NO\0XX").card()
    assert "args.country holds a NUL character" in card["rule_error"]
    assert (card["args"]["country"], bench.read()) == ("NO\0XX", [])


def test_an_edit_that_only_the_tools_own_code_makes_forbidden_is_denied_at_the_guard(pay, bench):
    run = pay("typed", 200, "pay_out")
    run.decide("edit", args=run.card()["args"] | {"country": "xx"})
    assert ('"embargo" denies' in run.results()[0], bench.read()) == (True, [])


@pytest.mark.parametrize("agent", ["batched", "open"])
def test_a_condition_that_fails_sends_the_call_to_review(pay, bench, agent):
    card = pay(agent, 700).card()
    assert 'rule "misspelt" failed: Key not found in map : "curency"' in card["rule_error"]
    assert ([rule["name"] for rule in card["rules"]], bench.read()) == (["one look"], [])


def test_a_rule_opens_a_gate_only_for_the_arguments_that_it_saw(pay, bench):
    card = pay("inflating", 5).card()
    assert (card["args"]["amount"], "not the arguments" in card["rule_error"]) == (50, True)
    assert bench.read() == []


def test_a_denial_holds_where_the_interrupt_allows_no_rejection(console, pay, bench):
    assert "denies this call" in pay("approve_only", 20000).results()[0]
    request = inbox_request("accept") | {
        "action_request": {"action": "send", "args": {"copies": 2}}
    }
    unguarded = console.start("asking", {"result": request})
    assert (unguarded.ending(), bench.read()) == ("cancelled", [])


def test_an_approval_serves_one_call_that_code_makes_by_hand(console, bench):
    run = console.start("asks_then_calls", {"bench": str(bench.folder), "result": 2})
    run.decide("approve")
    assert (run.card()["allowed"], bench.read()) == (["approve", "edit", "reject"], ["tried"])
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("succeeded", ["tried"] * 2)


def test_an_effect_function_is_approved_or_rejected(console, bench):
    input = {"bench": str(bench.folder), "result": "ok"}
    rejected, approved = (console.start("paying_node", input) for _ in range(2))
    assert approved.card()["allowed"] == ["approve", "reject"]
    rejected.decide("reject")
    approved.decide("approve")
    assert (rejected.ending(), approved.ending(), bench.read()) == (
        "failed",
        "succeeded",
        ["paid 1"],
    )


def test_a_rule_reaches_into_subagents_and_fails_closed_where_they_cannot_pause(console, bench):
    plan = json.dumps([[bench.call("stumble", times=0)]])
    run = console.start("foreman", bench.plan(bench.call("delegate", plan=plan)))
    run.decide("approve")
    assert run.results() == ["steady"]
    stuck = console.start("one_shot", bench.plan(bench.call("once", plan=plan)))
    assert ("where no run can pause" in stuck.results()[0], bench.read()) == (True, ["tried"])


def test_a_rerun_and_a_compensation_each_need_the_rules_approvals_again(console, pay, bench):
    def both_approve(run):
        console.decide(run.card(), "approve", who="otto", status=403)
        for who in ("rosa", "remy"):
            run.decide("approve", who=who)

    run = pay("journal", 2000, "wire", script="lost ok")
    both_approve(run)
    run.settle("did_not_happen")
    assert (run.card()["kind"], bench.read()) == ("tool_call", [])
    both_approve(run)
    assert (run.ending(), bench.read()) == ("succeeded", ["paid 2000"])

    def compensate():
        made = console.api("POST", f"effects/{run.list('effects')[0]['id']}/compensate", "otto")
        return type(run)(console, made["id"], made["thread_id"])

    refused = compensate()
    assert refused.card()["tool"] == "compensate:wire"
    refused.decide("reject", message="keep it")
    assert (refused.ending(), "keep it" in refused["error"]) == ("failed", True)
    undoing = compensate()
    both_approve(undoing)
    assert (undoing.ending(), bench.read()) == ("succeeded", ["paid 2000", "undid receipt 2000"])


def test_mistakes_that_do_not_stop_the_start_are_warnings(console):
    assert "the rule \"misspelt\" reads 'curency', which is not an argument" in console.log
    assert 'The rule "the board" needs 3 approvals from board, and nobody can' in console.log


def test_policy_test_shows_what_a_draft_would_change(console, pay, bench):
    runs = [pay("typed", amount, "pay_out") for amount in ("7.50", 30, 20000)]
    assert [run.ending() for run in runs] == ["succeeded"] * 3
    draft = bench.folder / "draft.toml"
    draft.write_text(
        '[[rules]]\nname = "a"\ntool = "pay_out"\nwhen = "args.amount > 10000"\nthen = "deny"\n'
        '[[rules]]\nname = "b"\ntool = "pay_out"\nthen = "review"\n'
        "when = \"args.amount < 10 && args.country == 'NO'\"\n"
    )
    before = runs[0].list("audit")
    found = json.loads(console.command("policy", "test", str(draft), "--json").stdout)
    [change] = [each for each in found["changes"] if each["run_id"] in {run.id for run in runs}]
    assert (change["run_id"], change["was"]) == (runs[0].id, None)
    assert change["now"] == {"then": "review", "rule": "b", "words": "review: 1 approval"}
    said = console.command("policy", "test", str(draft), "--agent", "typed").stdout
    assert f'pay_out: no rule -> review: 1 approval ("b")\n    run {runs[0].id}' in said
    assert runs[0].list("audit") == before
