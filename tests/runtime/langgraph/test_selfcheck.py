import json
import subprocess
import sys
from pathlib import Path

import pytest

import interlock

pytestmark = pytest.mark.since("1.3", "These run in the console's own environment.")

# As if a new LangChain went to a tool's function without passing `run` or `arun`.
BYPASS = """
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool

async def ainvoke(tool, call, config=None):
    tool.func() if tool.func else await tool.coroutine()
    return ToolMessage("ran", tool_call_id=call["id"])

ainvoke.__module__ = StructuredTool.__module__
StructuredTool.ainvoke = ainvoke
"""


def test_a_worker_and_a_check_both_fail_when_the_hook_does_not_hold(console, tmp_path):
    (tmp_path / "bypass.py").write_text(BYPASS)
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"x": "./bypass.py:graph"}}))
    worker = console.command("worker", "--config", str(tmp_path / "langgraph.json"))
    check = console.command("check", "--config", str(tmp_path / "langgraph.json"))
    for done in (worker, check):
        assert done.returncode == 1
        assert "would not be guarded: a refused tool ran" in done.stderr


# Each patch is left out in turn, in a process of its own.
WITHOUT_EACH = """
import asyncio, os
from interlock.runtime.langgraph.patches import installing

for patch in (None, *installing.PATCHES):
    if os.fork() == 0:
        if patch:
            patch.install = lambda: None
        name = patch.__name__.rpartition(".")[2] if patch else "none"
        print(name, asyncio.run(installing.problem()).replace("\\n", " "), sep="|", flush=True)
        os._exit(0)
    os.wait()
"""


def test_the_check_notices_the_loss_of_any_patch_and_names_it():
    said = subprocess.check_output([sys.executable, "-c", WITHOUT_EACH], text=True)
    problems = dict(line.split("|", 1) for line in said.splitlines())
    assert problems.pop("none") == ""
    assert len(problems) == 14
    for name, problem in problems.items():
        assert problem.endswith(f"({name})"), name


def test_no_module_outside_the_patches_and_backports_replaces_a_librarys_method():
    package = Path(interlock.__file__).parent
    replacing = [file for file in package.rglob("*.py") if "method-assign" in file.read_text()]
    assert {str(file.parent.relative_to(package)) for file in replacing} == {
        "runtime/langgraph/patches",
        "runtime/langgraph/versions",
        "notifications/patches",
    }
