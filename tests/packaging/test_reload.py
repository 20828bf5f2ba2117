"""Edits to the example in the docs, under `up --reload`."""

import re
from pathlib import Path

import pytest
from langgraph_sdk.errors import ConflictError

from tests.support.console import eventually, is_running, sdk_of

PAGE = Path(__file__).parents[2] / "docs" / "own-agent.md"
[EXAMPLE] = re.findall(r"```python\n(# analyst\.py.*?)```", PAGE.read_text(), re.DOTALL)
CONFIG = '{"graphs": {"analyst": "./analyst.py:graph"}}'


@pytest.fixture(scope="module")
def console(consoles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reload")
    (folder / "analyst.py").write_text(EXAMPLE)
    (folder / "langgraph.json").write_text(CONFIG)
    made = consoles.in_folder(folder, None, INTERLOCK_REQUIRE_INTERRUPT_IDS="true")
    made.config = ["--reload"]
    with made as up:
        yield up


def agents(console):
    return {agent["name"]: agent for agent in console.api("GET", "agents")["items"]}


def test_an_object_is_rebuilt_from_its_recipe_by_a_worker_that_never_had_it(console):
    run = console.start("analyst", {"prices": [5, 20, 30]})
    card, before = run.card(), agents(console)["analyst"]["revision"]
    (console.folder / "analyst.py").write_text(EXAMPLE.replace('"total": total', '"total": -total'))
    eventually(lambda: agents(console)["analyst"]["revision"] != before, 60)
    console.decide(card, "respond", value=10)
    assert (run.ending(), run["output"]["total"]) == ("succeeded", -50)
    workers = console.sql("SELECT DISTINCT worker FROM interlock_attempt WHERE run_id = %s", run.id)
    assert len(workers) == 2


SLOW = """
import pathlib, time
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

class State(TypedDict):
    said: str

@tool
def work():
    "Writes a file, as a coding agent does, and waits."
    pathlib.Path("written_by_the_agent.py").write_text("")
    while not pathlib.Path("release").exists():
        time.sleep(0.05)
    return "old code"

def report(state):
    import lazy
    return {"said": state["said"] + lazy.WORDS}

graph = StateGraph(State).add_node("work", lambda _: {"said": work.invoke({})}).add_node(report)
graph.add_edge(START, "work").add_edge("work", "report")
"""


def test_only_imports_are_watched_and_a_running_tool_finishes_on_the_old_code(console):
    def edit(name, text):
        before = console.sql("SELECT count(*) FROM interlock_worker")
        (console.folder / name).write_text(text)
        ready = "SELECT count(*) FROM interlock_worker HAVING count(*) > %s AND bool_or(ready)"
        eventually(lambda: console.sql(ready, before[0][0]), 90)
        console.wait_until_ready()

    (console.folder / "lazy.py").write_text("WORDS = ', reported'")
    edit("analyst.py", SLOW)
    reloads = console.log.count("Reloading")
    run = console.start("analyst", {"said": ""})
    eventually((console.folder / "written_by_the_agent.py").exists)
    edit("analyst.py", SLOW.replace("old code", "new code"))
    (console.folder / "release").touch()
    assert (run.ending(), run["output"]) == ("succeeded", {"said": "old code, reported"})
    assert run.effects() == [("work", "succeeded")]

    edit("lazy.py", "WORDS = ', reported anew'")
    later = console.start("analyst", {"said": ""})
    assert (later.ending(), later["output"]) == ("succeeded", {"said": "new code, reported anew"})
    assert console.log.count("Reloading") == reloads + 2

    edit("analyst.py", "import not_written_yet\n" + EXAMPLE)
    assert "not_written_yet" in agents(console)["analyst"]["error"]
    edit("not_written_yet.py", "")
    assert agents(console)["analyst"]["error"] is None


FACTORY = """
def graph():
    from built import graph
    return graph
"""
HANGING = """
import os, pathlib, time
pathlib.Path("hanging").write_text(str(os.getpid()))
time.sleep(3600)
"""


def test_what_a_factory_imports_is_watched_even_if_it_fails_or_hangs(console):
    def error():
        return agents(console)["analyst"]["error"] or ""

    built, hanging = console.folder / "built.py", console.folder / "hanging"
    built.write_text("def broken(:")
    (console.folder / "analyst.py").write_text(FACTORY)
    eventually(lambda: "built.py, line 1" in error(), 90)

    built.write_text("")
    eventually(lambda: "cannot import name 'graph'" in error(), 90)

    (console.folder / "slow.py").write_text(HANGING)
    (console.folder / "analyst.py").write_text(f"import slow\n{EXAMPLE}")
    importing = eventually(lambda: hanging.exists() and hanging.read_text(), 90)
    (console.folder / "slow.py").write_text("")
    eventually(lambda: not error() and not is_running(importing), 90)
    console.wait_until_ready()


def test_a_handler_that_is_not_written_yet_is_watched(console):
    before = console.sql("SELECT count(*) FROM interlock_worker")
    (console.folder / "interlock.toml").write_text('[tools.work]\ncompensate = "./undo.py:undo"')
    eventually(lambda: "tools.work.compensate: There is no file" in console.log, 90)
    (console.folder / "undo.py").write_text("def undo(call): ...")
    eventually(lambda: console.sql("SELECT count(*) FROM interlock_worker") > before, 90)
    console.wait_until_ready()


def test_a_broken_edit_is_reported_once_and_the_next_edit_is_picked_up(console):
    (console.folder / "langgraph.json").write_text(CONFIG[:-1])
    eventually(lambda: "not valid JSON" in console.log, 60)
    (console.folder / "langgraph.json").write_text(CONFIG.replace('"analyst"', '"renamed"'))
    eventually(lambda: "renamed" in agents(console), 60)
    assert (console.log.count("not valid JSON"), "Restarting" in console.log) == (1, False)


def test_a_console_may_require_every_resume_to_name_its_interrupt(console):
    agent = next(name for name in ("renamed", "analyst") if name in agents(console))
    with sdk_of(console, "ana") as sdk:
        thread = sdk.threads.create()["thread_id"]
        [pause] = sdk.runs.wait(thread, agent, input={"prices": [1]})["__interrupt__"]
        with pytest.raises(ConflictError, match="every resume"):
            sdk.runs.create(thread, agent, command={"resume": 0})
        assert "total" in sdk.runs.wait(thread, agent, command={"resume": {pause["id"]: 0}})
