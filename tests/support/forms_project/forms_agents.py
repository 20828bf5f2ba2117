"""Agents that libraries put together."""

import html
import re

from deepagents import create_deep_agent
from kit_gates import gate_in
from kit_model import Planned
from kit_tools import book, hold, mark, stumble, transfer
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool, tool
from langgraph.func import entrypoint

_CLERK = {
    "name": "clerk",
    "description": "Moves money.",
    "system_prompt": "Follow the plan.",
    "tools": [transfer, hold],
    "interrupt_on": {"transfer": True},
}
deep = create_deep_agent(
    Planned(),
    [transfer, hold],
    subagents=[_CLERK],
    interrupt_on={"transfer": True, "edit_file": True},
)


@entrypoint()
def deep_blocking(given):
    """Interlock awaits the graph that it is given, so only this reaches the blocking code."""
    return deep.invoke(given)


def plan_in(text):
    return re.search(r"\[\[.*\]\]|\[\]", html.unescape(text))[0]


class Summariser(Planned):
    """Keeps the latest plan, and nothing of what has come of it."""

    def _generate(self, messages, *args, **options):
        summary = AIMessage(plan_in(messages[-1].text.rpartition("<messages>")[2]))
        return ChatResult(generations=[ChatGeneration(message=summary)])


class ReadsSummaries(Planned):
    def _generate(self, messages, *args, **options):
        read = [HumanMessage(plan_in(m.text)) if m.type == "human" else m for m in messages]
        return super()._generate(read, *args, **options)


GATE = HumanInTheLoopMiddleware({"transfer": True, "post": True})
summarising = create_agent(
    ReadsSummaries(),
    [transfer],
    middleware=[
        SummarizationMiddleware(Summariser(), trigger=("messages", 3), keep=("messages", 2)),
        GATE,
    ],
)

post = StructuredTool(
    name="post",
    description="Has a JSON Schema, which LangChain does not check.",
    func=lambda bench, copies: str(mark(bench, f"posted {copies!r}")),
    args_schema={
        "type": "object",
        "properties": {"bench": {"type": "string"}, "copies": {"type": "integer"}},
        "required": ["bench", "copies"],
    },
)
posting = create_agent(Planned(), [post, transfer], middleware=[GATE])
stumbling = create_agent(
    Planned(),
    [stumble],
    middleware=[gate_in("per_call", {"stumble": True})],
)
_unsaved = create_agent(Planned(), [transfer, book], middleware=[GATE], checkpointer=False)


@tool
def pass_on(bench: str, plan: str) -> str:
    """Have a subagent without checkpoints follow a plan."""
    return _unsaved.invoke({"messages": [("user", plan)]})["messages"][-2].text


unsaved_gate = create_agent(Planned(), [pass_on])
