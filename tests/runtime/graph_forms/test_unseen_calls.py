"""Every call that a model proposes meets the rules and is on the record, whoever carries it out."""

import json

import pytest

OWN_ENTRIES = ["own_ainvoke", "own_arun", "mixed_in", "hands_on", "made_for_the_run"]
OWN_NODES = ["by_call", "by_arguments", "gathering", "nested_by_hand", "functional"]
OWN_MIDDLEWARE = [
    "middleware",
    "gate_then_middleware",
    "middleware_then_gate",
    "batched_then_middleware",
    "blocking_middleware",
    "blocking_passing",
]
DENIAL = 'The rule "no secrets" denies this call.'


def entries(run, action):
    return [entry for entry in run.list("audit") if entry["action"] == action]


@pytest.mark.parametrize(
    "agent", [*OWN_ENTRIES, *OWN_NODES, *OWN_MIDDLEWARE, "one_node", "batched", "falling_back"]
)
def test_a_denied_call_does_not_run_and_the_model_reads_why(talk, bench, agent):
    run = talk.say(agent, talk.send("secret"))
    [told] = run.results()
    assert (told.startswith(DENIAL), bench.read()) == (True, [])
    assert "policy.denied" in run.actions()


@pytest.mark.parametrize("agent", [*OWN_ENTRIES, *OWN_NODES, *OWN_MIDDLEWARE, "commands"])
def test_a_held_call_runs_once_as_it_was_edited(talk, bench, agent, pytestconfig):
    run = talk.say(agent, talk.send("large"))
    card = run.card()
    assert bench.read() == []
    run.decide("edit", args=card["args"] | {"what": "less"})
    [told] = run.results()
    assert (bench.read(), len(run.list("reviews"))) == (["less"], 1)
    if pytestconfig.getoption("langgraph") and "Tool response" not in told and "_then_" in agent:
        # An older gate has no notice of an edit. It puts the edit into the model's own message.
        assert run["output"]["messages"][1]["tool_calls"][0]["args"]["what"] == "less"
    else:
        assert agent in ("by_arguments", "gathering", "nested_by_hand", "functional") or (
            "Tool response" in told
        )


@pytest.mark.parametrize("agent", ["own_ainvoke", "by_arguments", *OWN_MIDDLEWARE])
def test_a_rejection_reaches_the_model(talk, bench, agent):
    run = talk.say(agent, talk.send("large"))
    run.decide("reject", message="too much")
    assert ("too much" in run.results()[0], bench.read()) == (True, [])
    assert "call.unguarded" not in run.actions()


@pytest.mark.parametrize("agent", OWN_ENTRIES)
def test_a_tool_with_its_own_way_in_is_one_effect(talk, bench, agent):
    run = talk.say(agent, talk.send("plain"))
    assert (run.results(), run.effects()) == (["receipt for plain"], [("send", "succeeded")])


def test_an_override_cannot_retry_a_lost_answer(talk, bench):
    run = talk.say("hands_on", talk.send("lost", "timeout"))
    assert (run.card()["kind"], bench.read()) == ("unknown_outcome", ["lost"])
    run.cancel()


@pytest.mark.parametrize("agent", ["by_arguments", "gathering"])
def test_the_calls_beside_a_denied_one_run_once(talk, bench, agent):
    run = talk.say(agent, [talk.send("before"), talk.send("secret"), talk.send("after")])
    before, denied, after = run.results()
    assert (before, after) == ("receipt for before", "receipt for after")
    assert (denied.startswith(DENIAL), sorted(bench.read())) == (True, ["after", "before"])


def test_a_plain_function_beside_a_denied_call_is_not_repeated(talk, bench):
    run = talk.say("by_arguments", [talk.send("before", tool="note"), talk.send("secret")])
    before, denied = run.results()
    assert ("unknown" in before, denied.startswith(DENIAL)) == (True, True)
    assert bench.read() == ["before"]


def test_a_node_that_would_ask_its_model_again_after_an_effect_fails_instead(talk, bench):
    run = talk.say("one_node", talk.send("before"), talk.send("secret"))
    assert (run.ending(), bench.read()) == ("failed", ["before"])
    assert DENIAL in run["error"]


def test_code_that_catches_the_refusal_still_gets_it(talk):
    assert talk.say("catching", talk.send("secret")).results()[0].startswith(f"caught: {DENIAL}")


@pytest.mark.parametrize("agent", ["by_arguments", "nested_by_hand", "one_node", "functional"])
@pytest.mark.parametrize(("what", "rule"), [("secret", "no secrets"), ("large", "large ones")])
def test_a_run_stops_before_a_plain_function_that_a_rule_bars(talk, bench, agent, what, rule):
    run = talk.say(agent, talk.send(what, tool="note"))
    assert (run.ending(), bench.read()) == ("failed", [])
    assert (rule in run["error"], "@interlock.effect" in run["error"]) == (True, True)
    assert all("not executed" in text for text in talk.told().values())


def test_a_call_in_the_older_function_call_form_meets_the_rules(talk, bench):
    run = talk.say("functions", talk.send("plain", tool="note"), talk.send("secret", tool="note"))
    assert (run.ending(), bench.read()) == ("failed", ["plain"])
    assert ("no secrets" in run["error"], len(entries(run, "call.unguarded"))) == (True, 1)
    run = talk.say("functions", talk.send("secret"))
    assert (run.ending(), bench.read()) == ("succeeded", ["plain"])
    assert run["output"]["messages"][-2]["content"].startswith(DENIAL)


def test_a_reply_that_a_node_copies_is_recorded_once(talk):
    run = talk.say("dicts", talk.send("plain", tool="note"))
    assert (run.ending(), len(entries(run, "call.unguarded"))) == ("succeeded", 1)


@pytest.mark.parametrize("what", ["secret", "large"])
def test_a_run_stops_before_the_function_behind_a_barred_tool(talk, bench, what):
    run = talk.say("by_function", talk.send("plain"), talk.send(what))
    assert (run.ending(), bench.read()) == ("failed", ["plain"])
    assert "send.invoke(call)" in run["error"]


@pytest.mark.parametrize(
    ("agent", "tool"),
    [
        ("by_arguments", "note"),
        ("one_node", "note"),
        ("functional", "note"),
        ("by_function", "send"),
        ("middleware", "send"),
    ],
)
def test_a_call_that_passes_the_guard_by_is_recorded_once(talk, bench, agent, tool):
    run = talk.say(agent, talk.send("plain", tool=tool))
    assert (run.results(), run.effects()) == (["receipt for plain"], [])
    [entry] = entries(run, "call.unguarded")
    assert (entry["tool"], entry["detail"]["args"]["what"]) == (tool, "plain")


def test_a_call_that_the_provider_ran_is_recorded(talk):
    run = talk.say("searching", talk.send("plain"))
    assert run.ending() == "succeeded"
    [entry] = entries(run, "call.by_provider")
    assert (entry["tool"], entry["detail"]["args"]) == ("web_search", {"query": "rates"})


def test_check_names_the_code_that_the_guard_cannot_stand_before(console):
    agents = json.loads(console.command("check", "--json", *console.config).stdout)["agents"]
    said = {each["name"]: {p["label"]: p["text"] for p in each["coverage"]} for each in agents}
    assert list(said["agent"]) == ["Guarded", "Recorded, and cannot be stopped", "Not seen"]
    assert "(model, tools)" in said["by_arguments"]["Recorded, with no journal"]
    assert "only that tool is stopped" in said["by_arguments"]["Recorded, with no journal"]
    assert "(does_it_itself)" in said["middleware"]["Ruled on and recorded, with no journal"]


@pytest.mark.parametrize("agent", ["agent", "tool_node", "renamed", *OWN_NODES, "one_node"])
def test_a_guarded_call_raises_no_such_alarm(talk, agent):
    run = talk.say(agent, [talk.send("same"), talk.send("same")], talk.send("other"))
    assert (run.ending(), len(run.effects())) == ("succeeded", 3)
    assert entries(run, "call.unguarded") == []


def test_a_call_that_middleware_changes_after_its_approval_is_asked_about_again(talk, bench):
    run = talk.say("changing", talk.send("large"))
    assert run.decide("approve")["args"]["what"] == "large"
    assert (run.card()["args"]["what"], bench.read()) == ("large and more", [])
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("succeeded", ["large and more"])


def test_a_rejection_holds_in_a_node_that_ignores_it(talk, bench):
    run = talk.say("careless", talk.send("unwanted"))
    run.decide("reject")
    assert ("rejected" in run.results()[0], bench.read()) == (True, [])


def test_a_model_cannot_supply_an_injected_argument_through_a_hand_written_node(talk, bench):
    run = talk.say("by_arguments", bench.call("debit", account="theirs"), bench.call("debit"))
    assert ("application sets account" in run.results()[0], bench.read()) == (True, ["ours"])


@pytest.mark.parametrize("agent", ["batched", "per_call", "agent"])
def test_an_expiry_is_not_put_down_to_a_person(talk, agent):
    [told] = talk.say(agent, talk.send("urgent")).results()
    assert told.startswith("The review expired: nobody decided it within the time")


@pytest.mark.parametrize("agent", ["withholding", "withholding_outside"])
def test_the_transcript_has_a_message_as_a_guardrail_left_it(talk, agent):
    run = talk.say(agent)
    assert run.ending() == "succeeded"
    assert [message["text"] for message in run.list("messages")] == ["[]", "Withheld."]


def test_the_transcript_marks_a_message_that_the_graph_has_taken_out(talk):
    run = talk.say("replacing")
    assert run.ending() == "succeeded"
    shown = [(message["text"], message["dropped"]) for message in run.list("messages")]
    assert shown == [("[]", False), ("All done.", True), ("Replaced.", False)]
