import uuid

import httpx
import pytest
from langgraph_sdk.errors import APIStatusError, ConflictError, NotFoundError, PermissionDeniedError

from tests.support.console import Run

APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}


def kinds(values):
    return [message["type"] for message in values["messages"]]


def test_each_agent_is_an_assistant_that_runs_by_its_id(sdk, bench):
    [found] = sdk.assistants.search(graph_id="open")
    assert sdk.assistants.get(found["assistant_id"]) == found
    assert sdk.assistants.search(limit=2, response_format="object")["next"] == "2"
    assert kinds(sdk.runs.wait(None, found["assistant_id"], input=bench.plan())) == ["human", "ai"]


def test_threads_are_created_and_found(sdk, payment):
    tag, id = {"team": uuid.uuid4().hex}, str(uuid.uuid4())
    idle = sdk.threads.create(metadata=tag)["thread_id"]
    assert sdk.threads.get_state(idle)["values"] == {}
    assert sdk.threads.get_history(idle) == []
    sdk.threads.create(thread_id=id, metadata=tag)
    with pytest.raises(ConflictError):
        sdk.threads.create(thread_id=id)
    assert sdk.threads.create(thread_id=id, if_exists="do_nothing")["metadata"] == tag
    [pause] = sdk.runs.wait(id, "batched", input=payment)["__interrupt__"]
    assert [each["thread_id"] for each in sdk.threads.search(metadata=tag)] == [id, idle]
    [found] = sdk.threads.search(metadata=tag | {"graph_id": "batched"}, status="interrupted")
    assert (list(found["interrupts"].values()), kinds(found["values"])) == (
        [[pause]],
        ["human", "ai"],
    )
    assert sdk.threads.search(ids=[idle], select=["status"]) == [{"status": "idle"}]


def test_state_and_history_are_langgraphs_own_checkpoints(console, sdk, thread, payment):
    [pause] = sdk.runs.wait(thread, "batched", input=payment)["__interrupt__"]
    paused = sdk.threads.get_state(thread)
    assert (paused["next"], paused["interrupts"]) == (
        ["HumanInTheLoopMiddleware.after_model"],
        [pause],
    )
    assert paused["tasks"][0]["interrupts"] == [pause]
    final = sdk.runs.wait(thread, "batched", command=APPROVE)
    history = sdk.threads.get_history(thread, limit=50)
    query = "SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints WHERE thread_id = %s"
    assert sorted(console.sql(query, thread), reverse=True) == [
        (
            each["checkpoint"]["checkpoint_id"],
            (each["parent_checkpoint"] or {}).get("checkpoint_id"),
        )
        for each in history
    ]
    assert [len(each["values"]["messages"]) for each in history] == [4, 4, 3, 2, 2, 1, 0]
    assert (history[0]["values"]["messages"], history[0]["next"]) == (final["messages"], [])
    then = sdk.threads.get_state(thread, checkpoint=paused["checkpoint"])
    assert (then["values"], then["interrupts"]) == (paused["values"], [])
    assert sdk.threads.get_history(thread, limit=2, before=history[1]["checkpoint"]) == history[2:4]
    with pytest.raises(NotFoundError):
        sdk.threads.get_state(thread, checkpoint_id=str(uuid.uuid4()))


def test_a_rewind_shows_in_the_state(console, sdk, thread, bench):
    sdk.runs.wait(thread, "open", input=bench.plan())
    sdk.runs.wait(thread, "open", input=bench.plan())
    second = Run(console, sdk.runs.list(thread)[0]["run_id"], thread).list("messages")[0]
    console.api("POST", f"messages/{second['id']}/rewind")
    assert kinds(sdk.threads.get_state(thread)["values"]) == ["human", "ai"]


def test_a_requester_reaches_only_their_own_threads(sdk_as, sdk, thread, payment):
    run = sdk.runs.create(thread, "batched", input=payment)["run_id"]
    quinn = sdk_as("quinn")
    own = quinn.threads.create()["thread_id"]
    assert [each["thread_id"] for each in quinn.threads.search(ids=[thread, own])] == [own]
    for reach in (
        lambda: quinn.threads.get(thread),
        lambda: quinn.threads.create(thread_id=thread, if_exists="do_nothing"),
        lambda: quinn.threads.get_state(thread),
        lambda: quinn.threads.get_history(thread),
        lambda: quinn.runs.list(thread),
        lambda: quinn.runs.cancel(thread, run),
        lambda: quinn.runs.create(thread, "batched", input=payment, if_not_exists="create"),
        lambda: quinn.runs.create(thread, "batched", command=APPROVE),
        lambda: list(quinn.runs.join_stream(thread, run)),
        lambda: sdk_as("aldo").threads.create(),
        lambda: sdk_as("rosa").runs.cancel(thread, run),
    ):
        with pytest.raises(PermissionDeniedError):
            reach()
    with pytest.raises(NotFoundError):
        quinn.runs.get(own, run)


def test_what_is_not_supported_says_so(console, sdk, thread, payment):
    for attempt, words in (
        (lambda: sdk.threads.update_state(thread, {"messages": []}), "does not support POST"),
        (lambda: sdk.threads.delete(thread), "does not support DELETE"),
        (lambda: sdk.threads.create(ttl=5), "ttl: Interlock does not support"),
        (lambda: sdk.threads.get_state(thread, subgraphs=True), "root graph"),
        (lambda: sdk.threads.get("seven"), "must be a UUID"),
        (lambda: sdk.store.get_item(["a"], "b"), "does not support GET"),
        (lambda: sdk.crons.search(), "does not support"),
        (lambda: sdk.runs.create(thread, "open", input=payment, webhook="/hook"), "webhook"),
        (
            lambda: sdk.runs.create(thread, "open", input=payment, interrupt_before="*"),
            "interrupt_",
        ),
        (lambda: sdk.runs.create(thread, "open", input=payment, after_seconds=5), "after_seconds"),
        (lambda: sdk.runs.create(thread, "open", input=payment, stream_mode="events"), "'values'"),
        (lambda: sdk.runs.create(thread, "nobody", input=payment), "no agent 'nobody'"),
        (lambda: sdk.runs.create(thread, "open"), "send an input"),
    ):
        with pytest.raises(APIStatusError, match=words) as refused:
            attempt()
        assert 400 <= refused.value.status_code < 500
    assert sdk.runs.list(thread) == []
    assert httpx.get(f"{console.url}/langgraph/info", trust_env=False).status_code == 401
