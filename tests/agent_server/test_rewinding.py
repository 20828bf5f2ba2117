"""Edit and Regenerate name an earlier checkpoint, as a chat front end does."""

import json

import pytest
from langgraph_sdk.errors import ConflictError, PermissionDeniedError, UnprocessableEntityError

from tests.support.console import Run

APPROVE, REJECT = ({"resume": {"decisions": [{"type": type}]}} for type in ("approve", "reject"))


@pytest.fixture
def quinn(sdk_as):
    return sdk_as("quinn")


@pytest.fixture
def thread(quinn):
    return quinn.threads.create()["thread_id"]


def run(sdk, thread, agent, **request):
    """What `runs.wait` does, but with the SDK's typed errors."""
    state = sdk.runs.join(thread, sdk.runs.create(thread, agent, **request)["run_id"])
    assert "__error__" not in state
    return state


def before(sdk, thread, message):
    """The parent of the first state that has the message, which is what front ends send."""
    history = sdk.threads.get_history(thread, limit=100)
    holding = [state for state in history if message["id"] in ids(state["values"])]
    return holding[-1]["parent_checkpoint"]


def ids(state):
    return [message["id"] for message in state.get("messages", [])]


def kinds(state):
    return [message["type"] for message in state["messages"]]


def rewinds(console, thread):
    entries = console.api("GET", "audit", params={"action": "thread.rewound"})["items"]
    return [entry for entry in entries if entry["detail"]["thread_id"] == thread]


def waiting_run(console, sdk, thread):
    return Run(console, sdk.runs.list(thread)[0]["metadata"]["interlock_run_id"], thread)


@pytest.mark.parametrize("place", [0, 2])
def test_a_requester_edits_a_message_of_their_own(console, quinn, thread, bench, place):
    run(quinn, thread, "open", input=bench.plan())
    old = run(quinn, thread, "open", input=bench.plan())
    checkpoint = before(quinn, thread, old["messages"][place])
    new = run(quinn, thread, "open", input=bench.plan(), checkpoint=checkpoint)
    assert (len(ids(new)), set(ids(new)) & set(ids(old))) == (place + 2, set(ids(old)[:place]))
    assert quinn.threads.get_state(thread)["values"]["messages"] == new["messages"]
    [entry] = rewinds(console, thread)
    assert (entry["actor"], entry["detail"]["effects_not_undone"]) == ("quinn", [])
    shown = console.api("GET", "messages", params={"thread": thread})["items"]
    assert sum(message["active"] for message in shown) == place + 2


def test_regenerate_asks_the_model_again_and_repeats_no_call(
    console, quinn, sdk, thread, bench, payment
):
    [pause] = run(quinn, thread, "batched", input=payment)["__interrupt__"]
    old = run(sdk, thread, "batched", command={"resume": {pause["id"]: APPROVE["resume"]}})
    for _ in range(2):
        new = run(quinn, thread, "batched", checkpoint=before(quinn, thread, old["messages"][-1]))
        assert (ids(new)[:3], kinds(new)[3:]) == (ids(old)[:3], ["ai"])
        assert ids(new)[3] != ids(old)[3]
        old = new
    assert (bench.read(), len(rewinds(console, thread))) == (["moved 5"], 2)
    assert len(ids(run(quinn, thread, "batched", input=bench.plan()))) == 6


def test_forgetting_an_effect_takes_an_operator_and_the_new_call_a_new_decision(
    console, quinn, sdk_as, thread, bench, payment
):
    run(quinn, thread, "batched", input=payment)
    first = waiting_run(console, quinn, thread)
    first.decide("approve")
    assert first.ending() == "succeeded"
    checkpoint = before(quinn, thread, first["output"]["messages"][1])
    for who in ("quinn", "rosa"):
        with pytest.raises(PermissionDeniedError, match="operator"):
            run(sdk_as(who), thread, "batched", checkpoint=checkpoint)
    assert rewinds(console, thread) == []
    assert "__interrupt__" in run(sdk_as("otto"), thread, "batched", checkpoint=checkpoint)
    [entry] = rewinds(console, thread)
    assert entry["detail"]["effects_not_undone"] == [first.list("effects")[0]["id"]]
    again = waiting_run(console, quinn, thread)
    again.decide("reject")
    assert (again.ending(), bench.read()) == ("succeeded", ["moved 5"])


@pytest.mark.parametrize("agent", ["batched", "per_call", "inbox_agent"])
def test_no_checkpoint_leads_past_a_rejection(console, quinn, sdk, thread, bench, payment, agent):
    run(quinn, thread, agent, input=payment)
    first = waiting_run(console, quinn, thread)
    first.decide("reject")
    first.ending()
    history = sdk.threads.get_history(thread, limit=100)
    open_call = [
        state for state in history if kinds({"messages": []} | state["values"])[1:] == ["ai"]
    ]
    assert open_call
    for state in open_call:
        with pytest.raises(ConflictError, match="between a tool call and its result"):
            run(sdk, thread, agent, checkpoint=state["checkpoint"])
    assert (rewinds(console, thread), bench.read()) == ([], [])


def test_a_breakpoint_stops_the_graph_again(console, sdk, thread, bench, work):
    run(sdk, thread, "stepping", input=work)
    stopped = sdk.threads.get_state(thread)["checkpoint"]
    run(sdk, thread, "stepping")
    run(sdk, thread, "stepping", checkpoint=stopped)
    assert (rewinds(console, thread), bench.read()) == ([], ["prepared", "acted"])
    run(sdk, thread, "stepping", input=work)
    waiting_run(console, sdk, thread).cancel()
    run(sdk, thread, "stepping", checkpoint=stopped)
    assert waiting_run(console, sdk, thread).card()["kind"] == "breakpoint"
    assert bench.read() == ["prepared", "acted", "prepared"]
    assert waiting_run(console, sdk, thread).decide("approve")
    assert (waiting_run(console, sdk, thread).ending(), bench.read()[3:]) == (
        "succeeded",
        ["acted"],
    )


def test_a_subgraph_with_its_own_history_is_rewound_too(sdk, thread, bench):
    run(sdk, thread, "chat_with_memory", input=bench.plan(bench.call("transfer", amount=1)))
    state = run(sdk, thread, "chat_with_memory", input=bench.plan(bench.call("transfer", amount=2)))
    for _ in range(2):
        checkpoint = before(sdk, thread, state["messages"][-1])
        state = run(sdk, thread, "chat_with_memory", checkpoint=checkpoint)
        assert state["messages"][-1]["content"] == "moved 1, moved 2"


def test_a_rewind_and_its_run_commit_together(console, sdk, thread, bench):
    old = run(sdk, thread, "open", input=bench.plan())
    checkpoint = before(sdk, thread, old["messages"][0])
    with pytest.raises(UnprocessableEntityError):
        run(sdk, thread, "open", input={"messages": "\0"}, checkpoint=checkpoint)
    assert (rewinds(console, thread), sdk.threads.get(thread)["values"]) == ([], old)


def test_a_checkpoint_that_a_decision_has_made_stale_goes_on(
    console, quinn, sdk, thread, bench, payment
):
    [*_, proposal] = run(sdk, thread, "batched", input=payment)["messages"]
    seen = quinn.threads.get_state(thread)["checkpoint"]
    first = waiting_run(console, quinn, thread)
    first.decide("approve")
    first.ending()
    with pytest.raises(ConflictError, match="already approved by rosa"):
        run(sdk, thread, "batched", command=REJECT, checkpoint=seen)
    assert len(ids(run(sdk, thread, "batched", command=APPROVE, checkpoint=seen))) == 4
    made_up = {"type": "tool", "tool_call_id": proposal["tool_calls"][0]["id"], "content": "Fine."}
    input = {"messages": [made_up, *bench.plan()["messages"]]}
    state = run(quinn, thread, "batched", input=input, checkpoint=seen)
    assert kinds(state) == ["human", "ai", "tool", "ai", "human", "ai"]
    assert (state["messages"][2]["content"], bench.read()) == ("moved 5", ["moved 5"])
    assert rewinds(console, thread) == []


def test_an_answer_to_a_stale_card_never_lands_on_the_next(console, sdk, thread, bench):
    plan = bench.plan(*(bench.call("transfer", amount=n) for n in (1, 2)))
    run(sdk, thread, "batched", input=plan)
    seen = sdk.threads.get_state(thread)["checkpoint"]
    waiting = waiting_run(console, sdk, thread)
    waiting.decide("approve")
    second = waiting.card()
    # A list of threads beside the chat has sent the token the next card.
    sdk.threads.get(thread)
    [pause] = run(sdk, thread, "batched", command=APPROVE, checkpoint=seen)["__interrupt__"]
    assert pause["value"]["action_requests"][0]["args"]["amount"] == 2
    assert (waiting.card()["id"], bench.read()) == (second["id"], ["moved 1"])


def test_a_checkpoint_that_was_rewound_is_refused(sdk, thread, bench):
    old = run(sdk, thread, "open", input=bench.plan())
    gone = sdk.threads.get_state(thread)["checkpoint"]
    run(sdk, thread, "open", input=bench.plan(), checkpoint=before(sdk, thread, old["messages"][0]))
    with pytest.raises(ConflictError, match="may have been rewound"):
        run(sdk, thread, "open", input=bench.plan(), checkpoint=gone)


def test_a_message_from_a_page_that_was_reloaded_mid_run_forgets_nothing(
    console, sdk, thread, bench
):
    busy = sdk.runs.create(thread, "open", input=bench.plan(bench.call("hold")))
    bench.pids()
    seen = sdk.threads.get_state(thread)["checkpoint"]
    bench.touch("release")
    sdk.runs.join(thread, busy["run_id"])
    state = run(sdk, thread, "open", input=bench.plan(), checkpoint=seen)
    assert kinds(state) == ["human", "ai", "tool", "ai", "human", "ai"]
    with pytest.raises(ConflictError, match="middle of an earlier run"):
        run(sdk, thread, "open", input=bench.plan(), checkpoint=seen)
    assert rewinds(console, thread) == []


def test_a_second_click_never_lands_on_a_subagents_next_card(console, sdk, thread, bench):
    turns = [[bench.call("transfer", amount=n)] for n in (100, 200)]
    run(sdk, thread, "manager", input=bench.plan(bench.call("hand_over", plan=json.dumps(turns))))
    seen = sdk.threads.get_state(thread)["checkpoint"]
    for _ in range(2):
        [pause] = run(sdk, thread, "manager", command=APPROVE, checkpoint=seen)["__interrupt__"]
        assert pause["value"]["action_requests"][0]["args"]["amount"] == 200
    with pytest.raises(ConflictError, match="already approved by ana"):
        run(sdk, thread, "manager", command=REJECT, checkpoint=seen)
    now = sdk.threads.get_state(thread)["checkpoint"]
    assert (now["checkpoint_id"], bench.read()) == (seen["checkpoint_id"], ["moved 100"])
    run(sdk, thread, "manager", command=APPROVE, checkpoint=now)
    assert bench.read() == ["moved 100", "moved 200"]


def test_an_answer_never_lands_on_what_is_left_of_a_batch(console, sdk, thread, bench):
    plan = bench.plan([bench.call("transfer", amount=n) for n in (1, 2)])
    run(sdk, thread, "batched", input=plan)
    seen = sdk.threads.get_state(thread)["checkpoint"]
    console.decide(waiting_run(console, sdk, thread).cards()[0], "reject")
    sdk.threads.get(thread)
    with pytest.raises(ConflictError, match="rejected by rosa"):
        run(sdk, thread, "batched", command=APPROVE, checkpoint=seen)


def test_a_question_is_asked_again(sdk, thread):
    run(sdk, thread, "asking", input={"result": "Well?"})
    asked = sdk.threads.get_state(thread)["checkpoint"]
    run(sdk, thread, "asking", command={"resume": "Yes."})
    assert run(sdk, thread, "asking", checkpoint=asked)["__interrupt__"][0]["value"] == "Well?"


def test_an_operator_rewinds_a_regenerated_reply_in_the_console(console, sdk, thread, bench):
    old = run(sdk, thread, "open", input=bench.plan())
    run(sdk, thread, "open", checkpoint=before(sdk, thread, old["messages"][1]))
    reply = console.api("GET", "messages", params={"thread": thread})["items"][-1]
    console.api("POST", f"messages/{reply['id']}/rewind", json={})
    seen = sdk.threads.get_state(thread)
    state = run(sdk, thread, "open", input=bench.plan(), checkpoint=seen["checkpoint"])
    assert (kinds(seen["values"]), kinds(state)) == (["human"], ["human", "human", "ai"])
