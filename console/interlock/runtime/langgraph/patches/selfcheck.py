"""Shows that the hook still holds under the installed LangChain, before any agent runs."""

from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from interlock.protocol.wire import Begin, Request, Tell
from interlock.runtime.langgraph.guard import proposals, results
from interlock.runtime.langgraph.guard.state import Guard, Meter
from interlock.runtime.langgraph.loading.declared import Declarations
from interlock.runtime.langgraph.patches import hook


class _Refuser:
    def __init__(self) -> None:
        self.keys: set[str] = set()

    def ask(self, request: Request[Any]) -> Any:
        if isinstance(request, Begin):
            self.keys.add(request.call_key)
        return Tell("refused")


async def problem() -> str:
    ran: list[str] = []

    def blocking() -> None:
        """Notes that it ran."""
        ran.append("blocking")

    async def awaited() -> None:
        """Notes that it ran."""
        ran.append("awaited")

    tools = [
        StructuredTool.from_function(blocking),
        StructuredTool.from_function(coroutine=awaited),
    ]
    proposal = AIMessage(
        "", id="check", tool_calls=[{"name": t.name, "args": {}, "id": t.name} for t in tools]
    )
    host = _Refuser()
    try:
        graph = (
            StateGraph(MessagesState).add_node("tools", ToolNode(tools)).add_edge(START, "tools")
        )
        with hook.guarding(Guard(Meter(host), Declarations(), {})):
            await graph.compile().ainvoke({"messages": [proposal]})
    except Exception as error:
        return results.describe(error)
    if ran:
        return "a refused tool ran"
    if host.keys != {proposals.call_key("", [proposal], 0, tool.name) for tool in tools}:
        return "a call could not be tied to the message that proposed it"
    return ""
