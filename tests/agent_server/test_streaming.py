import asyncio

import pytest
from langgraph_sdk import get_client
from langgraph_sdk.errors import ConflictError, UnprocessableEntityError

from tests.support.console import Run, eventually, is_running, kill


def talk(bench):
    return {"messages": [{"role": "user", "content": str(bench.folder)}]}


def test_a_stream_has_each_step_and_ends_with_the_interrupt(sdk, thread):
    modes, made = ["values", "updates", "custom"], []
    stream = sdk.runs.stream(
        thread, "asking", input={"result": "Why?"}, stream_mode=modes, on_run_created=made.append
    )
    parts = [(part.event, part.data) for part in stream]
    asked = sdk.threads.get_state(thread)["interrupts"]
    assert parts == [
        ("metadata", {"run_id": made[0]["run_id"], "attempt": 1}),
        ("values", {"result": "Why?"}),
        ("custom", {"about": "to ask"}),
        ("updates", {"__interrupt__": asked}),
        ("values", {"result": "Why?", "__interrupt__": asked}),
        ("end", None),
    ]
    stream = sdk.runs.stream(thread, "asking", command={"resume": "So"}, stream_mode="updates")
    assert [part.data for part in stream][1:] == [{"ask": {"result": "So"}}, None]


@pytest.mark.parametrize(
    ("mode", "event", "texts"),
    [
        ("messages-tuple", "messages", ["<b>First</b> half", ", second half"]),
        ("messages", "messages/partial", ["<b>First</b> half", "<b>First</b> half, second half"]),
    ],
)
def test_tokens_arrive_while_the_model_is_still_writing(sdk, thread, bench, mode, event, texts):
    heard = []
    for part in sdk.runs.stream(thread, "talker", input=talk(bench), stream_mode=mode):
        if part.event == event and (text := part.data[0]["content"]) and text not in heard:
            heard.append(text)
            bench.touch("release")
    assert heard == texts


def approved_payment(sdk, thread, payment, **asked):
    """The events before the pause, and those after it."""
    first = list(sdk.runs.stream(thread, "batched", input=payment, **asked))
    sdk.threads.get_state(thread)
    approve = {"resume": {"decisions": [{"type": "approve"}]}}
    return first, list(sdk.runs.stream(thread, "batched", command=approve, **asked))


@pytest.mark.since("1.2", "the stream mode tools")
def test_tools_follows_a_call(sdk, thread, payment):
    _, parts = approved_payment(sdk, thread, payment, stream_mode="tools")
    start, end = (part.data for part in parts if part.event == "tools")
    assert [(each["event"], each["name"]) for each in (start, end)] == [
        ("on_tool_start", "transfer"),
        ("on_tool_end", "transfer"),
    ]
    assert (start["input"]["amount"], end["output"]["content"]) == (5, "moved 5")
    assert start["toolCallId"] == end["output"]["tool_call_id"]


def test_events_and_debug_follow_a_call_and_no_mode_shows_the_settings(sdk, thread, payment):
    modes = ["events", "debug", "tools", "tasks", "checkpoints", "messages-tuple"]
    context = {"password": "hunter-two"}
    first, parts = approved_payment(sdk, thread, payment, stream_mode=modes, context=context)
    events, debug = ([part.data for part in parts if part.event == mode] for mode in modes[:2])
    steps = {(each["event"], each["metadata"].get("langgraph_node")) for each in events}
    assert steps >= {("on_chain_start", "tools"), ("on_tool_end", "tools"), ("on_chain_end", None)}
    assert {each["type"] for each in debug} == {"checkpoint", "task", "task_result"}
    assert "hunter-two" not in str([first, parts])


def test_events_bring_tokens_while_the_model_is_still_writing(sdk, thread, bench):
    heard = []
    for part in sdk.runs.stream(thread, "talker", input=talk(bench), stream_mode="events"):
        if part.event == "events" and part.data["event"] == "on_chat_model_stream":
            heard.append(part.data["data"]["chunk"]["content"])
            bench.touch("release")
    assert "".join(heard) == "<b>First</b> half, second half"


def test_a_subgraphs_events_come_only_when_asked_for(sdk, bench):
    def names(**more):
        stream = sdk.runs.stream(None, "remembering", input={"result": bench.plan()}, **more)
        return {part.event.partition(":")[0] for part in stream}

    assert names(stream_subgraphs=True) - names() == {"values|remember"}


def test_a_client_that_comes_back_gets_each_event_once(sdk, thread, payment):
    run = sdk.runs.create(thread, "open", input=payment, stream_mode=["values", "updates"])[
        "run_id"
    ]
    whole = list(sdk.runs.join_stream(thread, run))
    assert len(whole) == 9
    for index, part in enumerate(whole):
        assert list(sdk.runs.join_stream(thread, run, last_event_id=part.id)) == whole[index + 1 :]
    only = sdk.runs.join_stream(thread, run, stream_mode="updates")
    assert [part.event for part in only] == ["metadata", *["updates"] * 3, "end"]
    with pytest.raises(UnprocessableEntityError, match="not started with 'custom'"):
        list(sdk.runs.join_stream(thread, run, stream_mode="custom"))


def test_the_sdk_reconnects_by_itself_when_the_web_process_is_killed(console, sdk, thread, bench):
    heard = []
    for part in sdk.runs.stream(thread, "talker", input=talk(bench), stream_mode="messages-tuple"):
        if part.event == "messages" and part.data[0]["content"]:
            heard.append(part.data[0]["content"])
            if len(heard) == 1:
                kill(console.part("web"))
                bench.touch("release")
                console.wait_until_ready()
    assert heard == ["<b>First</b> half", ", second half"]


def test_a_cancel_stops_the_tool_and_leaves_the_thread_usable(sdk, thread, bench):
    run = sdk.runs.create(thread, "open", input=bench.plan(bench.call("hold")))["run_id"]
    [tool] = bench.pids()
    assert (sdk.runs.get(thread, run)["status"], sdk.threads.get(thread)["status"]) == (
        "running",
        "busy",
    )
    with pytest.raises(ConflictError, match="busy"):
        sdk.runs.create(thread, "open", input=bench.plan(), multitask_strategy="reject")
    with pytest.raises(UnprocessableEntityError):
        sdk.runs.cancel(thread, run, action="rollback")
    sdk.runs.cancel(thread, run, wait=True)
    assert (is_running(tool), sdk.runs.get(thread, run)["status"]) == (False, "interrupted")
    assert sdk.runs.join(thread, run)["__error__"]["error"] == "RunCancelled"
    state = sdk.threads.get_state(thread)
    assert (len(state["values"]["messages"]), state["next"]) == (2, [])
    assert (
        "Outcome unknown"
        in sdk.runs.wait(thread, "open", input=bench.plan())["messages"][2]["content"]
    )


def test_a_newer_run_may_interrupt_the_one_before(sdk, thread, bench):
    sdk.runs.create(thread, "open", input=bench.plan(bench.call("hold")))
    bench.pids()
    sdk.runs.wait(thread, "open", input=bench.plan(), multitask_strategy="interrupt")
    assert [each["status"] for each in sdk.runs.list(thread)] == ["success", "interrupted"]


def test_a_client_may_have_its_run_cancelled_when_it_goes_away(console, sdk, thread, bench):
    plan = bench.plan(bench.call("hold"))
    stream = sdk.runs.stream(thread, "open", input=plan, on_disconnect="cancel")
    run = Run(console, next(stream).data["run_id"], thread)
    bench.pids()
    stream.close()
    assert run.ending() == "cancelled"


def test_a_failure_is_an_error_in_every_form(sdk, thread, bench):
    plan = bench.plan(bench.call("stumble", times=9))
    with pytest.raises(Exception, match="RunFailed: RuntimeError: not"):
        sdk.runs.wait(thread, "open", input=plan)
    last = list(sdk.runs.stream(thread, "open", input=plan))[-1]
    assert (last.event, last.data["error"]) == ("error", "RunFailed")
    assert (sdk.threads.get(thread)["status"], len(sdk.runs.list(thread, status="error"))) == (
        "error",
        2,
    )


def test_values_that_json_lacks_reach_the_async_client(console, bench):
    async def pause():
        async with get_client(url=f"{console.url}/langgraph", api_key=console.tokens["ana"]) as sdk:
            return await sdk.runs.wait(None, "odd_values", input={})

    [asked] = asyncio.run(pause())["__interrupt__"]
    assert asked["value"] == {"day": "2030-01-02", "sum": "1.10", "nul": "a\0b", "nan": "nan"}


def test_a_stream_ends_when_its_token_expires(console, sdk_as, bench):
    words = "token", "create", "otto", "--label", "brief", "--expires", "1h"
    console.tokens["brief"] = console.command(*words).stdout.strip()
    stream = sdk_as("brief").runs.stream(None, "talker", input=talk(bench))
    eventually(lambda: next(stream).event == "values")
    console.sql("UPDATE interlock_token SET expires_at = now() WHERE label = 'brief'")
    bench.touch("release")
    *_, last = stream
    assert (last.event, "token expired" in last.data["message"]) == ("error", True)


def test_a_stream_ends_when_its_token_is_revoked(console, sdk_as, bench):
    console.tokens["spare"] = console.command(
        "token", "create", "otto", "--label", "spare"
    ).stdout.strip()
    stream = sdk_as("spare").runs.stream(None, "talker", input=talk(bench))
    eventually(lambda: next(stream).event == "values")
    console.sql("DELETE FROM interlock_token WHERE label = 'spare'")
    bench.touch("release")
    assert [(part.event, part.data["error"]) for part in stream] == [("error", "Refused")]
