"""Runs a tiny graph under the guard, with a stand-in for the worker, to check a patch."""

from typing import Any, TypeVar

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from interlock.protocol import verdicts, wire
from interlock.runtime.langgraph.guard import current
from interlock.runtime.langgraph.guard.state import Guard, Meter
from interlock.runtime.langgraph.loading.declared import Declarations

Asked = TypeVar("Asked")
THREAD: Any = {"configurable": {"thread_id": "probe"}}


class Probe:
    """It lets the first `allows` calls run and refuses the rest. It keeps all that it is asked."""

    def __init__(self, *, allows: int = 0) -> None:
        self._allows = allows
        self._requests: list[object] = []
        self.guard = Guard(Meter(self), Declarations(), {})

    def ask(self, request: wire.Request[Any]) -> Any:
        self._requests.append(request)
        match request:
            case wire.Begin() if len(self.asked(wire.Begin)) <= self._allows:
                return verdicts.Proceed("probe")
            case wire.Begin() | wire.Screen():
                return verdicts.Tell("refused")
            case wire.Finish(status=status):
                return status
        return None

    def asked(self, kind: type[Asked]) -> list[Asked]:
        return [request for request in self._requests if isinstance(request, kind)]

    async def run(self, graph: Any, input: Any, **options: Any) -> Any:
        with current.guarding(self.guard):
            return await graph.ainvoke(input, THREAD, **options)


def one_node(node: Any, **options: Any) -> StateGraph[MessagesState]:
    return StateGraph(MessagesState).add_node("node", node, **options).add_edge(START, "node")


def proposing(*tools: str) -> dict[str, list[AIMessage]]:
    """A state in which a model has just proposed one call of each tool."""
    calls = [{"name": tool, "args": {}, "id": tool} for tool in tools]
    return {"messages": [AIMessage("", id="probe", tool_calls=calls)]}
