import json


def test_a_worker_refuses_to_start_when_the_hook_does_not_hold(console, tmp_path):
    (tmp_path / "bypass.py").write_text(
        "from langchain_core.tools import BaseTool, StructuredTool\n"
        "StructuredTool.run = BaseTool.run\n"
    )
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"x": "./bypass.py:graph"}}))
    worker = console.command("worker", "--config", str(tmp_path / "langgraph.json"))
    assert worker.returncode == 1
    assert "would not be guarded: a refused tool ran" in worker.stderr
