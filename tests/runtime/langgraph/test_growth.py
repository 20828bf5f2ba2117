"""What is stored grows with the work, and all of it reads back as it was."""

import pytest

from tests.support.console import Run, sdk_of
from tests.support.consoles import project
from tests.support.growth_project.growth_agents import text

EVERY_MODE = ["values", "updates", "messages-tuple", "messages", "checkpoints", "debug"]


@pytest.fixture
def console(consoles):
    return consoles.shared("growth", project("growth_project"))


@pytest.fixture
def sdk(console):
    with sdk_of(console, "otto") as client:
        yield client


def said(words):
    return {"messages": [{"role": "user", "content": words}]}


def stored(console):
    """The bytes of every row of every table, as text."""
    tables = console.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    sizes = " + ".join(
        f"(SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM {table} AS t)" for (table,) in tables
    )
    return console.sql(f"SELECT {sizes}")[0][0]


def converse(console, sdk, agent, *inputs, modes=EVERY_MODE):
    """The new thread, and the bytes that it has added."""
    before, thread = stored(console), sdk.threads.create()["thread_id"]
    for input in inputs:
        # Only the end is read, since every state in full would be much to send.
        run = sdk.runs.create(thread, agent, input=input, stream_mode=modes)
        assert Run(console, run["run_id"], thread).ending(120) == "succeeded"
    return thread, stored(console) - before


def results(values):
    return [message["content"] for message in values["messages"] if message["type"] == "tool"]


def test_ten_times_the_calls_store_at_most_twelve_times_the_bytes(console, sdk):
    _, few = converse(console, sdk, "fetching", said("10 1000 a"))
    thread, many = converse(console, sdk, "fetching", said("100 1000 a"))
    assert many <= 12 * few

    expected = [text(f"a {left}", 1000) for left in reversed(range(100))]
    assert results(sdk.threads.get_state(thread)["values"]) == expected
    history = sdk.threads.get_history(thread, limit=40)
    assert [results(state["values"]) for state in history[1::2]] == [
        expected[:count] for count in range(100, 80, -1)
    ]


def test_ten_times_the_turns_store_at_most_twelve_times_the_bytes(console, sdk):
    turns = [said(f"1 1000 {turn}") for turn in range(40)]
    _, few = converse(console, sdk, "fetching", *turns[:4], modes=["values"])
    thread, many = converse(console, sdk, "fetching", *turns, modes=["values"])
    assert many <= 12 * few

    runs = console.api("GET", "runs", params={"thread": thread})["items"]
    assert [run["output"]["messages"][-1]["content"] for run in runs] == [
        f"Read {1000 * turn}." for turn in range(1, 41)
    ]
    bare = console.api("GET", "runs", params={"thread": thread, "outputs": False})["items"]
    assert bare == [run | {"output": None} for run in runs]


def test_a_growing_text_table_and_list_without_a_reducer_are_stored_once(console, sdk):
    _, few = converse(console, sdk, "writing", {"left": 20})
    thread, many = converse(console, sdk, "writing", {"left": 200})
    assert many <= 12 * few

    values = sdk.runs.wait(thread, "writing", input={"left": 1})
    steps = [*range(200, 0, -1), 1]
    assert values["report"] == "".join(text(f"report {left}", 1000) for left in steps)
    assert values["notes"] == [text(f"note {left}", 1000) for left in steps]
    assert values["files"] == {f"{n}.txt": {"content": text(f"file {n}", 1000)} for n in steps}


def test_a_large_result_is_stored_once_and_is_whole_wherever_it_is_read(console, sdk):
    size = 5_000_000
    thread, added = converse(console, sdk, "fetching", said(f"1 {size} b"), said("0 0 b"))
    assert size < added < 1.1 * size

    result = text("b 0", size)
    later, first = sdk.runs.list(thread)
    assert sdk.runs.join(thread, later["run_id"])["messages"][-1]["content"] == f"Read {size}."
    assert Run(console, first["run_id"], thread).results() == [result]
    assert results(sdk.threads.get(thread)["values"]) == [result]
    messages = console.api("GET", "messages", params={"thread": thread})["items"]
    assert [each["text"] for each in messages if each["role"] == "tool"] == [result]
    events = sdk.runs.join_stream(thread, first["run_id"], stream_mode="values", last_event_id="-1")
    states = [event.data for event in events if event.event == "values"]
    assert [results(state) for state in states] == [[], [], [result], [result]]

    sdk.threads.delete(thread)
    assert console.sql("SELECT 1 FROM interlock_piece WHERE thread_id = %s", thread) == []


def test_a_subgraph_that_waits_at_each_call_stores_its_conversation_once(console, sdk):
    size, before = 200_000, stored(console)
    run = console.start("nested", said(f"5 {size} c"))
    expected = [text(f"c {left}", size) for left in reversed(range(5))]
    for done in range(5):
        card = run.card()
        [task] = sdk.threads.get_state(run.thread_id, subgraphs=True)["tasks"]
        assert results(task["state"]["values"]) == expected[:done]
        console.decide(card, "approve")
    assert run.results() == expected
    assert stored(console) - before < 1.4 * 5 * size


def test_a_long_thread_goes_back_to_an_earlier_checkpoint(console, sdk):
    thread, _ = converse(console, sdk, "fetching", said("20 1000 d"), modes=["values"])
    then = sdk.threads.get_state(thread)["checkpoint"]
    sdk.runs.wait(thread, "fetching", input=said("3 7000 e"))
    values = sdk.runs.wait(thread, "fetching", input=said("1 500 f"), checkpoint=then)
    assert values["messages"][-1]["content"] == "Read 20500."


def test_a_message_that_is_changed_in_place_shows_as_it_was_at_each_step(console, sdk):
    thread, _ = converse(console, sdk, "redacting", said("hello") | {"left": 3})
    firsts = [state["values"]["messages"][0] for state in sdk.threads.get_history(thread)[:4]]
    assert [(first["content"], first["additional_kwargs"].get("seen")) for first in firsts] == [
        ("1 left", [3, 2, 1]),
        ("2 left", [3, 2]),
        ("3 left", [3]),
        ("hello", None),
    ]
    assert console.api("GET", "messages", params={"thread": thread})["items"][0]["text"] == "1 left"
