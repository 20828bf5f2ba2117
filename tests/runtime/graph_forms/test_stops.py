"""Each form of graph, stopped in each way. What the next model reads must match what really ran."""

import json

import pytest

from interlock.protocol.states import ENDED
from tests.support.console import eventually

# Forms whose calls come to the guard, and forms whose calls do not, with the name that they take.
JOURNALLED = [
    "agent",
    "tool_node",
    "renamed",
    "commands",
    "by_call",
    "by_arguments",
    "gathering",
    "nested",
    "nested_by_hand",
    "wrapped",
    "one_node",
    "functional",
    "handoff",
    "fanning",
    "scratchpad",
    "remembering",
    "nested_passing",
    "dicts",
    "own_desk",
]
UNJOURNALLED = [
    ("by_arguments", "note"),
    ("nested_by_hand", "note"),
    ("remembering_by_hand", "note"),
    ("middleware", "send"),
    ("blocking_middleware", "send"),
]


def start(talk, agent, tool, stop):
    # An `@entrypoint` has no history until it has finished once.
    if agent == "functional":
        talk.say(agent).ending()
    turns = [[talk.bench.call("hand_off")]] if agent == "handoff" else []
    turns += [
        talk.send("first", tool=tool),
        [
            talk.send("before", tool=tool),
            talk.send("troubled", stop, tool),
            talk.send("after", tool=tool),
        ],
        talk.send("last", tool=tool),
    ]
    return talk.say(agent, *turns)


def stop_it(run, bench, stop):
    if stop == "cancel":
        bench.pids()
    else:
        eventually(lambda: run["status"] in (*ENDED, "waiting"))
    if run["status"] not in ENDED:
        run.cancel()
    run.ending()


def assert_true(told, ran):
    assert len(ran) == len(set(ran)), "an effect was repeated"
    assert set(ran) <= set(told), "the model does not hear of an effect"
    for what, text in told.items():
        if "not executed" in text or "did not complete" in text:
            assert what not in ran
        elif "unknown" not in text:
            assert (text, what in ran) == (f"receipt for {what}", True)


@pytest.mark.parametrize("stop", ["cancel", "kill", "timeout"])
@pytest.mark.parametrize("agent", JOURNALLED)
def test_the_next_model_reads_what_the_journal_knows(talk, bench, agent, stop):
    stop_it(start(talk, agent, "send", stop), bench, stop)
    told = talk.told()
    assert_true(told, bench.read())
    assert (told["first"], "unknown" in told["troubled"]) == ("receipt for first", True)
    assert talk.told() == told


@pytest.mark.parametrize("stop", ["cancel", "kill", "timeout"])
@pytest.mark.parametrize(("agent", "tool"), UNJOURNALLED)
def test_a_call_that_the_guard_never_saw_is_not_said_to_be_undone(talk, bench, agent, tool, stop):
    stop_it(start(talk, agent, tool, stop), bench, stop)
    told = talk.told()
    assert_true(told, bench.read())
    assert "unknown" in told["troubled"]


def test_nor_is_one_whose_function_was_called_directly(talk, bench):
    stop_it(start(talk, "by_function", "send", "cancel"), bench, "cancel")
    assert_true(talk.told(), bench.read())


@pytest.mark.parametrize("agent", JOURNALLED)
def test_a_retry_repeats_only_the_call_that_failed(talk, bench, agent):
    run = start(talk, agent, "send", "retry")
    assert run.ending() == "succeeded", run["error"]
    everything = ["after", "before", "first", "last", "troubled"]
    assert sorted(bench.read()) == everything
    assert talk.told() == {what: f"receipt for {what}" for what in everything}


def test_a_call_that_is_proposed_again_and_replayed_is_not_said_to_be_unguarded(talk, bench):
    run = talk.say("one_node", talk.send("first"), talk.send("troubled", "retry"))
    assert (run.ending(), bench.read()) == ("succeeded", ["first", "troubled"])
    assert "call.unguarded" not in run.actions()


@pytest.mark.parametrize(("agent", "tool"), UNJOURNALLED[:3])
def test_a_node_is_not_retried_if_that_could_repeat_a_plain_function(talk, bench, agent, tool):
    run = start(talk, agent, tool, "retry")
    assert (run.ending(), bench.read()) == ("failed", ["first", "before"])
    assert "could repeat" in run["error"]
    assert_true(talk.told(), bench.read())


@pytest.mark.parametrize("stop", ["retry", "kill"])
@pytest.mark.parametrize(("agent", "tool"), [("by_function", "send"), ("one_node", "note")])
def test_no_retry_or_crash_repeats_a_call_that_has_no_journal(talk, bench, agent, tool, stop):
    run = talk.say(agent, [talk.send("before", tool=tool), talk.send("troubled", stop, tool)])
    assert (run.ending(), "could repeat" in run["error"]) == ("failed", True)
    assert bench.read() == (["before", "troubled"] if stop == "kill" else ["before"])
    assert_true(talk.told(), bench.read())


@pytest.mark.parametrize("agent", ["by_arguments", "one_node"])
@pytest.mark.parametrize(("what", "trouble"), [("large", ""), ("lost", "timeout")])
def test_nor_does_a_pause_for_the_call_beside_it(talk, bench, agent, what, trouble):
    run = talk.say(agent, [talk.send("before", tool="note"), talk.send(what, trouble)])
    assert (run.ending(), "could repeat" in run["error"]) == ("failed", True)
    cards = [card["kind"] for card in run.list("reviews", status="pending")]
    assert (cards, bench.read()) == (
        (["unknown_outcome"], ["before", "lost"]) if trouble else ([], ["before"])
    )
    assert_true(talk.told(), bench.read())


@pytest.mark.parametrize("agent", ["fanning", "functional"])
def test_a_plain_function_in_a_task_of_its_own_does_not_stand_in_the_way_of_a_card(
    talk, bench, agent
):
    run = talk.say(agent, [talk.send("before", tool="note"), talk.send("large")])
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("succeeded", ["before", "large"])


def test_each_task_of_a_fan_out_answers_for_its_own_call(talk, bench):
    calls = [talk.send("a", tool="note"), talk.send("b", "retry", "note"), talk.send("secret")]
    first, second, third = talk.say("fanning", calls).results()
    assert (first, second, "denies" in third) == ("receipt for a", "receipt for b", True)
    assert sorted(bench.read()) == ["a", "b"]


@pytest.mark.parametrize(
    ("agent", "ending", "ran"), [("extracting", "succeeded", ["b"]), ("planning", "failed", ["a"])]
)
def test_an_earlier_reply_bars_a_retry_only_of_a_node_that_gets_its_calls(
    talk, bench, agent, ending, ran
):
    run = talk.say(agent, [talk.send("a", tool="note"), talk.send("b", "retry", "note")])
    assert (run.ending(), bench.read()) == (ending, ran)


@pytest.mark.parametrize(
    ("agent", "tool"), [("by_arguments", "note"), ("retried_middleware", "send")]
)
def test_a_node_whose_only_call_has_failed_is_retried(talk, bench, agent, tool):
    run = talk.say(agent, talk.send("alone", "retry", tool))
    assert (run.results(), bench.read()) == (["receipt for alone"], ["alone"])


@pytest.mark.parametrize(
    ("agent", "tool"),
    [
        ("impatient", "note"),
        ("nested_impatient", "note"),
        ("nested_middleware", "send"),
        ("retried_middleware", "send"),
    ],
)
def test_but_not_if_that_call_has_only_lost_its_answer(talk, bench, agent, tool):
    run = talk.say(agent, talk.send("alone", "timeout", tool))
    assert (run.ending(), bench.read()) == ("failed", ["alone"])
    assert ("could repeat" in run["error"], run.actions().count("call.unguarded")) == (True, 1)


def test_nor_if_it_is_the_model_that_has_failed_after_the_call(talk, bench):
    run = talk.say("one_node", talk.send("unlucky", tool="note"))
    assert (run.ending(), bench.read()) == ("failed", ["unlucky"])
    assert "could repeat" in run["error"]


@pytest.mark.parametrize(
    ("agent", "ending"), [("failing_late", "succeeded"), ("forgetful", "failed")]
)
def test_a_subgraph_that_has_called_a_plain_function_does_not_start_afresh(
    talk, bench, agent, ending
):
    run = talk.say(agent, talk.send("alone", tool="note"))
    assert (run.ending(), bench.read()) == (ending, ["alone"])


@pytest.mark.parametrize("agent", ["delegating", "delegating_node", "passing_config", "deep"])
def test_a_subagent_that_is_retried_goes_on_where_it_stopped(talk, bench, agent):
    plan = bench.plan(talk.send("first"), talk.send("troubled", "retry"))["messages"][0]["content"]
    task = {"name": "task", "args": {"subagent_type": "clerk", "description": plan}}
    run = talk.say(agent, task if agent == "deep" else bench.call("delegate", plan=plan))
    answer = "All done." if agent == "deep" else "receipt for troubled"
    assert (run.results(), bench.read()) == ([answer], ["first", "troubled"])


def test_a_subgraph_that_had_no_effect_starts_afresh_in_a_retry(console, bench):
    run = console.start("picky", {"messages": [{"role": "user", "content": str(bench.folder)}]})
    assert (run.ending(), run["output"]["messages"][-1]["content"]) == ("succeeded", "2")


def test_a_call_that_a_handoff_left_behind_gets_its_result(talk, bench):
    run = talk.say("handoff", [talk.send("beside"), bench.call("hand_off")])
    assert ("provider refuses" in (run.ending() and run["error"]), bench.read()) == (
        True,
        ["beside"],
    )
    assert talk.told() == {"beside": "receipt for beside"}


@pytest.mark.parametrize("agent", ["commands", "shop_in_a_shop"])
def test_a_command_that_is_restored_changes_the_state_once(talk, bench, agent):
    run = talk.say(agent, talk.send("first"), [talk.send("second"), talk.send("slow", "cancel")])
    eventually(lambda: run.effects().count(("send", "succeeded")) == 2)
    stop_it(run, bench, "cancel")
    for _ in range(2):
        assert talk.told()["second"] == "receipt for second"
        assert talk.run["output"]["sent"][:2] == ["first", "second"]
        assert agent != "commands" or len(talk.run["output"]["sent"]) == 2


@pytest.mark.parametrize("agent", ["agent", "tool_node", "by_arguments"])
def test_a_clients_placeholders_do_not_overrule_the_record(talk, bench, agent):
    run = talk.say(agent, [talk.send("done", id="a"), talk.send("lost", "cancel", id="b")])
    eventually(lambda: ("send", "succeeded") in run.effects())
    stop_it(run, bench, "cancel")
    told = talk.told([{"type": "tool", "tool_call_id": id, "content": "cancelled"} for id in "ab"])
    assert (told["done"], "unknown" in told["lost"]) == ("receipt for done", True)


def test_a_client_still_answers_the_calls_that_a_graph_has_left_to_it(talk):
    assert talk.say("client_side", talk.send("theirs", tool="note", id="a")).ending() == "succeeded"
    answer = {"type": "tool", "tool_call_id": "a", "content": "done in the browser"}
    assert talk.told([answer]) == {"theirs": "done in the browser"}


def test_a_providers_own_call_that_was_left_open_is_closed_as_unknown(talk, bench):
    stop_it(talk.say("searching", talk.send("slow", "cancel")), bench, "cancel")
    assert "unknown" in talk.told()["slow"]
    [block] = json.loads(bench.read("blocks")[0])
    assert (block["type"], "web_search" in block["text"]) == ("text", True)
    assert "unknown" in block["text"]


def test_a_call_that_waited_for_its_review_was_not_executed(talk):
    run = talk.say("careless", talk.send("asked"))
    run.card()
    run.cancel()
    assert "was not executed" in talk.told()["asked"]
