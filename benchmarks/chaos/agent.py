"""Agents that know nothing of Interlock, and pay into a ledger that takes any line."""

import os
import random
import uuid
from pathlib import Path
from typing import Any, Literal, Self

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy, Send, interrupt

from benchmarks.chaos import ledger

_RETRY = RetryPolicy(initial_interval=0, jitter=False, retry_on=TimeoutError)
# Over the default of INTERLOCK_MAX_RESULT_MB.
_TOO_LARGE = 60_000_000
# So that even a short test has these.
_FIRST_SIZES = {"order-0": 20_000_000, "order-1": _TOO_LARGE}


@tool
def pay(order: str, amount: int) -> str:
    """Pay for an order."""
    ledger.book(order, amount)
    receipt = _receipt(order)
    if len(receipt) > 1000:
        Path(os.environ["CHAOS_FOLDER"], "large", order).touch()
    return receipt


def _receipt(order: str) -> str:
    """One in 50 has 1 MB. One in 500 has 20 MB, and as many are too large to be kept."""
    luck = random.Random(f"{os.environ['CHAOS_SEED']} receipt {order}")
    [size] = luck.choices([0, 1_000_000, 20_000_000, _TOO_LARGE], [488, 10, 1, 1])
    size = _FIRST_SIZES.get(order, size)
    return f"paid {luck.randbytes(size // 2).hex()}"


def _is_damaged(result: str, order: str) -> bool:
    if result.startswith("RESULT_TOO_LARGE"):
        return len(_receipt(order)) < _TOO_LARGE
    return result.startswith("paid") and (result != _receipt(order) or len(result) > _TOO_LARGE)


class Payer(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "payer"

    def bind_tools(self, *args: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        order = {"order": messages[0].text, "amount": 100}
        if _is_damaged(messages[-1].text, messages[0].text):
            Path(os.environ["CHAOS_FOLDER"], "damaged", messages[0].text).touch()
        calls = [{"name": "pay", "args": order, "id": uuid.uuid4().hex}]
        reply = AIMessage("", tool_calls=calls) if len(messages) == 1 else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def _agent(mode: Literal["batched", "per_call"]) -> Any:
    middleware: list[Any] = [
        HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode),
        ToolRetryMiddleware(initial_delay=0),
    ]
    return create_agent(Payer(), [pay], middleware=middleware)


batched, per_call = _agent("batched"), _agent("per_call")


# Graphs that are built by hand. All but `asking` get their cards from the rule in interlock.toml.


def _think(state: MessagesState) -> dict[str, Any]:
    return {"messages": [Payer().invoke(state["messages"])]}


def _loop(tools: Any, route: Any = tools_condition) -> Any:
    graph = StateGraph(MessagesState).add_node("model", _think).add_edge(START, "model")
    graph.add_node("tools", tools, retry_policy=_RETRY).add_edge("tools", "model")
    return graph.add_conditional_edges("model", route)


def _carry_out(call: Any) -> dict[str, Any]:
    """The tool gets only the arguments, and so not the call's id."""
    return {"messages": [ToolMessage(pay.invoke(call["args"]), tool_call_id=call["id"])]}


def _ask_first(state: Any) -> dict[str, Any]:
    """As LangChain's Agent Inbox has it."""
    [call] = state["messages"][-1].tool_calls
    allowed = {f"allow_{word}": True for word in ("accept", "edit", "ignore")}
    request = {"action": call["name"], "args": call["args"]}
    [answer] = interrupt([{"action_request": request, "config": allowed}])
    if answer["type"] == "edit":
        return _carry_out(call | {"args": answer["args"]["args"]})
    if answer["type"] == "accept":
        return _carry_out(call)
    return {"messages": [ToolMessage("Rejected.", tool_call_id=call["id"])]}


tool_node = _loop(ToolNode([pay]))
by_hand = _loop(lambda state: _carry_out(state["messages"][-1].tool_calls[0]))
nested = StateGraph(MessagesState).add_node("clerk", tool_node.compile()).add_edge(START, "clerk")
fanning = _loop(
    _carry_out, lambda state: [Send("tools", call) for call in state["messages"][-1].tool_calls]
)
asking = _loop(_ask_first)


@task
def _reply(messages: list[BaseMessage]) -> AIMessage:
    return Payer().invoke(messages)


@task(retry_policy=_RETRY)  # type: ignore[arg-type]
def _use(call: Any) -> Any:
    return pay.invoke(call)


@entrypoint()
def functional(given: dict[str, Any]) -> dict[str, Any]:
    messages = convert_to_messages(given["messages"])
    while (reply := _reply(messages).result()).tool_calls:
        results: list[Any] = [_use(call).result() for call in reply.tool_calls]  # type: ignore[arg-type]
        messages += [reply, *results]
    return {"messages": [*messages, reply]}
