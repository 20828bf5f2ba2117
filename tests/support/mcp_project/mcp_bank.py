"""An MCP server, over stdio."""

import os
import signal
import time
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult, ToolAnnotations

server = MCPServer("bank", log_level="ERROR")
PIN_FORM = {
    "type": "object",
    "properties": {"branch": {"type": "string"}, "copies": {"type": "integer", "minimum": 1}},
    "required": ["branch"],
}


def mark(bench, line, name="done"):
    with Path(bench, name).open("a") as out:
        print(line, file=out)


@server.tool()
def pay(bench: str, amount: int, then: str = "") -> str:
    """Pay, and then perhaps hang or die."""
    mark(bench, f"paid {amount}")
    mark(bench, os.getpid(), "pids")
    if then == "die":
        os._exit(9)
    time.sleep(90 if then == "hang" else 0)
    return f"receipt {amount}"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def balance(bench: str) -> str:
    """Read the balance."""
    return "42"


@server.tool()
def statement(bench: str, ctx: Context) -> str | InputRequiredResult:
    """Ask where to send a statement."""
    if not ctx.input_responses:
        form = ElicitRequestFormParams(message="Which branch?", requested_schema=PIN_FORM)
        return InputRequiredResult(input_requests={"where": ElicitRequest(params=form)})
    answer = ctx.input_responses["where"]
    mark(bench, f"{answer.action} {answer.content}")
    return "noted"


signal.signal(signal.SIGTERM, signal.SIG_IGN)
server.run()
