import json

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


def test_a_worker_refuses_to_start_when_the_hook_does_not_hold(console, tmp_path):
    (tmp_path / "bypass.py").write_text(BYPASS)
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"x": "./bypass.py:graph"}}))
    worker = console.command("worker", "--config", str(tmp_path / "langgraph.json"))
    assert worker.returncode == 1
    assert "would not be guarded: a refused tool ran" in worker.stderr
