import json
import re
import shutil

import httpx
import pytest

from tests.support.console import PASSWORD, PROJECT, sdk_of

CARD, SPACED, DOOR = "4242987612345555", "4242 9876 1234 5555", "open-sesame"
NESTED = """
from kit_agents import shipping_batched
from langgraph.graph import START, MessagesState, StateGraph

graph = StateGraph(MessagesState).add_node("inner", shipping_batched).add_edge(START, "inner")
"""


@pytest.fixture(scope="module")
def console(consoles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("masking")
    shutil.copytree(PROJECT, folder / "project")
    (folder / "project" / "interlock.toml").write_text(
        '[tools.ship]\nmask = ["card", "to.door_code", "crad"]'
    )
    (folder / "project" / "nested.py").write_text(NESTED)
    config = json.loads((PROJECT / "langgraph.json").read_text())
    config["graphs"]["shipping_inside"] = "./nested.py:graph"
    (folder / "project" / "langgraph.json").write_text(json.dumps(config))
    with consoles.in_folder(folder, folder / "project" / "langgraph.json") as up:
        token = re.search(
            r'csrfmiddlewaretoken" value="(\w+)', up.http.get("/accounts/login/").text
        )[1]
        form = {"login": "ana", "password": PASSWORD, "csrfmiddlewaretoken": token}
        assert up.http.post("/accounts/login/", data=form).status_code == 302
        yield up


def all_that_people_can_see(console, run):
    entries = run.list("audit")
    pages = ["/", "/runs", f"/runs/{run.id}", "/audit", "/decisions?show=all"]
    pages += [f"/audit/{e['seq']}" for e in entries]
    seen = [console.http.get(path).raise_for_status().text for path in pages]
    seen += [
        console.api("GET", what) for what in ("runs", "reviews", "effects", "messages", "audit")
    ]
    seen += [console.log, console.sql("SELECT * FROM interlock_auditentry")]
    return str(seen)


def assert_hidden(console, run):
    seen = all_that_people_can_see(console, run)
    assert "[masked:" in seen
    assert [secret for secret in (CARD, SPACED, DOOR) if secret in seen] == []


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(("note", "ending"), [("leave it", "succeeded"), ("fail", "failed")])
def test_a_masked_value_reaches_its_tool_and_nobody_else(console, bench, mode, note, ending):
    args = {"card": CARD, "to": {"street": "Elm", "door_code": DOOR}, "boxes": [1]}
    run = console.start(
        f"shipping_{mode}", bench.plan(bench.call("ship", **args, note=f"card {SPACED}"))
    )
    shown = run.card()["args"]
    assert_hidden(console, run)
    edit = {"bench": shown["bench"], "to": {"street": "Oak"}, "boxes": [2], "note": note}
    run.decide("edit", status=422, args=edit | {"card": "1"})
    refused = run.decide("edit", status=422, args=edit | {"to": {"stret": "Oak"}})
    assert DOOR not in str(refused)
    run.decide("edit", args=edit, message=f"checked {CARD}")
    assert run.ending() == ending
    assert json.loads(bench.read()[0])[:3] == [CARD, {"street": "Oak", "door_code": DOOR}, [2]]
    assert_hidden(console, run)


def test_an_approval_runs_the_real_values_also_where_they_recur(console, bench):
    call = bench.call("ship", card=CARD, to={"street": "Elm"}, boxes=[], note=f"card {SPACED}")
    first = None
    for _ in range(2):
        first = run = console.start("shipping_batched", bench.plan(call), after=first)
        run.decide("approve")
        assert run.ending() == "succeeded"
    assert [(line[0], line[3]) for line in map(json.loads, bench.read())] == [
        (CARD, f"card {SPACED}")
    ] * 2
    assert_hidden(console, run)


def test_a_mask_that_names_no_argument_is_a_warning(console):
    assert "masks 'crad', which is not an argument. Did you mean 'card'?" in console.log


def test_a_value_that_an_earlier_call_carried_is_hidden_too(console, bench):
    call = bench.call("ship", card=CARD, to={"street": "Elm"}, boxes=[])
    run = console.start("shipping_batched", bench.plan(bench.call("book", city=CARD), call))
    placeholder = run.card()["args"]["card"]
    run.decide("respond", status=422, message=placeholder)
    run.decide("approve")
    assert run.ending() == "succeeded"
    assert_hidden(console, run)
    assert "charging [masked]" in console.log
    assert "<dt>city</dt>" in console.http.get(f"/runs/{run.id}").text
    console.start("shipping_batched", {"messages": placeholder}, after=run, status=422)


def test_the_agent_server_api_masks_every_event_and_every_past_state(console, bench):
    call = bench.call("ship", card=CARD, to={"street": "Elm", "door_code": DOOR}, boxes=[1])
    modes = ["values", "updates", "messages-tuple", "tasks", "checkpoints"]
    modes += ["events", "tools", "debug"]
    with sdk_of(console, "ana") as sdk:
        thread = sdk.threads.create()["thread_id"]
        agent = "shipping_batched"
        first = sdk.runs.create(thread, agent, input=bench.plan(call), stream_mode=modes)["run_id"]
        seen = [sdk.runs.join(thread, first), *sdk.runs.join_stream(thread, first)]
        approve = {"resume": {"decisions": [{"type": "approve"}]}}
        seen += sdk.runs.stream(thread, agent, command=approve, stream_mode=modes)
        seen += [sdk.threads.get(thread), sdk.threads.get_history(thread, limit=50)]
        history = seen[-2]["values"]["messages"]
        again = {"messages": [*history, *bench.plan()["messages"]]}
        later = sdk.runs.wait(thread, agent, input=again)["messages"]
        assert (later[:3], len(later)) == (history[:3], 6)
        with pytest.raises(httpx.HTTPStatusError, match="422"):
            sdk.runs.wait(thread, agent, input={"messages": [history[2] | {"id": "moved"}]})
    assert json.loads(bench.read()[0])[0] == CARD
    assert {"messages", "events", "tools", "debug"} <= {
        part.event for part in seen if hasattr(part, "event")
    }
    assert "charged [masked:" in str(seen)
    assert "_stream" not in {
        part.data["event"][-7:] for part in seen if getattr(part, "event", "") == "events"
    }
    assert [secret for secret in (CARD, DOOR) if secret in str(seen)] == []


def test_a_subgraphs_state_is_masked(console, bench):
    call = bench.call("ship", card=CARD, to={"street": "Elm", "door_code": DOOR}, boxes=[1])
    with sdk_of(console, "ana") as sdk:
        thread = sdk.threads.create()["thread_id"]
        sdk.runs.wait(thread, "shipping_inside", input=bench.plan(call))
        [task] = sdk.threads.get_state(thread, subgraphs=True)["tasks"]
        alone = sdk.threads.get_state(thread, checkpoint=task["checkpoint"])
    assert alone["values"]["messages"][-1]["tool_calls"][0]["args"]["card"].startswith("[masked:")
    assert [secret for secret in (CARD, DOOR) if secret in str([task, alone])] == []
