"""Edits to the example in the docs, under `up --reload`."""

import re
from pathlib import Path

import pytest
from langgraph_sdk.errors import ConflictError

from tests.support.console import eventually, sdk_of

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
