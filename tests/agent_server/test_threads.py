import uuid

import httpx
import pytest
from langgraph_sdk.errors import (
    APIStatusError,
    ConflictError,
    NotFoundError,
    PermissionDeniedError,
    UnprocessableEntityError,
)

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
    [[listed]] = found["interrupts"].values()
    [request] = listed["value"]["action_requests"]
    assert request.pop("arguments") == request["args"]
    assert (listed, kinds(found["values"])) == (pause, ["human", "ai"])
    assert (sdk.threads.count(metadata=tag), sdk.threads.count(metadata=tag, status="idle")) == (
        2,
        1,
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
        lambda: quinn.threads.get_state(thread, subgraphs=True),
        lambda: quinn.threads.update(thread, metadata={"mine": True}),
        lambda: quinn.threads.update_state(thread, None, as_node="__end__"),
        lambda: quinn.threads.delete(thread),
        lambda: sdk_as("rosa").threads.update(thread, metadata={"mine": True}),
        lambda: sdk_as("rosa").threads.delete(thread),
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


def entries(console, thread, action):
    found = console.api("GET", "audit", params={"action": action})["items"]
    return [entry for entry in found if entry["detail"]["thread_id"] == thread]


def test_an_update_merges_metadata_on_the_record(console, sdk):
    thread = sdk.threads.create(metadata={"team": "a", "title": "Old"})["thread_id"]
    changed = sdk.threads.update(thread, metadata={"title": "New"})
    assert changed["metadata"] == {"team": "a", "title": "New"}
    [entry] = entries(console, thread, "thread.updated")
    assert (entry["actor"], entry["detail"]["keys"]) == ("ana", ["title"])
    assert sdk.threads.update(thread, metadata={}, return_minimal=True) is None


def test_deleting_erases_the_conversation_and_keeps_the_trail(console, sdk_as, sdk, payment):
    quinn = sdk_as("quinn")
    thread = quinn.threads.create()["thread_id"]
    run = Run(console, quinn.runs.create(thread, "batched", input=payment)["run_id"], thread)
    card = run.card()
    with pytest.raises(ConflictError, match="Cancel it first"):
        sdk.threads.delete(thread)
    console.decide(card, "approve")
    run.ending()
    before = run.actions()
    with pytest.raises(PermissionDeniedError, match="had effects"):
        quinn.threads.delete(thread)
    sdk.threads.delete(thread)
    assert sorted(run.actions()) == sorted([*before, "thread.deleted"])
    assert (run.list("messages"), run.effects()) == ([], [("transfer", "succeeded")])
    assert console.sql("SELECT 1 FROM checkpoints WHERE thread_id = %s", thread) == []
    assert sdk.threads.search(ids=[thread]) == []
    for read in (sdk.threads.get, sdk.threads.get_history, sdk.runs.list, sdk.threads.delete):
        with pytest.raises(NotFoundError):
            read(thread)


def test_a_requester_deletes_a_thread_on_which_nothing_was_done(console, sdk_as, bench):
    quinn = sdk_as("quinn")
    empty, used = (quinn.threads.create()["thread_id"] for _ in range(2))
    quinn.runs.wait(used, "open", input=bench.plan())
    for thread in (empty, used):
        quinn.threads.delete(thread)
        assert len(entries(console, thread, "thread.deleted")) == 1
        with pytest.raises(ConflictError):
            quinn.runs.create(thread, "open", input=bench.plan(), if_not_exists="create")


def test_the_state_of_a_subagent_that_waits_is_served(sdk, thread, bench):
    [errand] = bench.plan(bench.call("transfer", amount=500))["messages"]
    plan = bench.plan(bench.call("hand_over", plan=errand["content"]))
    [pause] = sdk.runs.wait(thread, "manager", input=plan)["__interrupt__"]
    [task] = sdk.threads.get_state(thread, subgraphs=True)["tasks"]
    inner = task["state"]
    assert (inner["next"], inner["interrupts"]) == (
        ["HumanInTheLoopMiddleware.after_model"],
        [pause],
    )
    assert inner["values"]["messages"][-1]["tool_calls"][0]["args"]["amount"] == 500
    assert sdk.threads.get_state(thread)["tasks"] == [task | {"state": None}]
    assert sdk.threads.get_state(thread, checkpoint=task["checkpoint"]) == inner
    assert sdk.threads.get_history(thread, checkpoint=task["checkpoint"]) == [inner]
    with pytest.raises(UnprocessableEntityError, match="subgraph's checkpoint"):
        sdk.runs.create(thread, "manager", checkpoint=task["checkpoint"])
    sdk.runs.wait(thread, "manager", command=APPROVE)
    with pytest.raises(NotFoundError):
        sdk.threads.get_state(thread, checkpoint=task["checkpoint"])


def test_what_is_not_supported_says_so(console, sdk, thread, payment):
    for attempt, words in (
        (lambda: sdk.threads.update_state(thread, {"messages": []}), "cannot be changed"),
        (lambda: sdk.threads.update_state(thread, None, as_node="tools"), "cannot be changed"),
        (lambda: sdk.threads.copy(thread), "does not support POST"),
        (lambda: sdk.threads.create(ttl=5), "ttl: Interlock does not support"),
        (lambda: sdk.threads.get("seven"), "must be a UUID"),
        (lambda: sdk.runs.create(thread, "open", input=payment, webhook="/hook"), "webhook"),
        (
            lambda: sdk.runs.create(thread, "open", input=payment, interrupt_before="*"),
            "interrupt_",
        ),
        (lambda: sdk.runs.create(thread, "open", input=payment, after_seconds=5), "after_seconds"),
        (lambda: sdk.runs.create(thread, "open", input=payment, stream_mode="all"), "'values'"),
        (lambda: sdk.runs.create(thread, "nobody", input=payment), "no agent 'nobody'"),
        (lambda: sdk.runs.create(thread, "open"), "send an input"),
    ):
        with pytest.raises(APIStatusError, match=words) as refused:
            attempt()
        assert 400 <= refused.value.status_code < 500
    assert sdk.runs.list(thread) == []
    assert httpx.get(f"{console.url}/langgraph/info", trust_env=False).status_code == 401
