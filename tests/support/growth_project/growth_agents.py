"""Agents whose state grows. Their texts cannot be compressed, and are the same for one seed."""

import base64
import random
from typing import Annotated, TypedDict
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph


def text(seed, size):
    return base64.b64encode(random.Random(seed).randbytes(size))[:size].decode()


@tool
def fetch(left: int, size: int, seed: str) -> str:
    """Return a text."""
    return text(f"{seed} {left}", size)


class Fetching(BaseChatModel):
    """The user's message is "CALLS SIZE SEED". At the end it says how much it has read."""

    _llm_type = property(lambda self: "fetching")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        if messages[-1].type == "human":
            calls, size, seed = messages[-1].text.split()
            last = {"left": int(calls), "size": int(size), "seed": seed}
        else:
            last = messages[-2].tool_calls[0]["args"]
        call = {"name": "fetch", "args": last | {"left": last["left"] - 1}, "id": uuid4().hex}
        read = sum(len(message.text) for message in messages if message.type == "tool")
        reply = AIMessage("", tool_calls=[call]) if last["left"] else AIMessage(f"Read {read}.")
        reply.usage_metadata = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
        return ChatResult(generations=[ChatGeneration(message=reply)])


def loop(state_type, node):
    graph = StateGraph(state_type).add_node("work", node).add_edge(START, "work")
    return graph.add_conditional_edges("work", lambda s: "work" if s.get("left") else END).compile()


class Report(TypedDict):
    left: int
    report: str
    files: Annotated[dict, lambda old, new: old | new]
    notes: list


def write(state):
    """Each of three keys grows in another way, and none is a list of messages."""
    left = state["left"]
    return {
        "left": left - 1,
        "report": state.get("report", "") + text(f"report {left}", 1000),
        "files": {f"{left}.txt": {"content": text(f"file {left}", 1000)}},
        "notes": [*state.get("notes", []), text(f"note {left}", 1000)],
    }


class Counted(MessagesState):
    left: int


def redact(state):
    """Changes the first message in place, as guardrails do."""
    first = state["messages"][0]
    first.content = f"{state['left']} left"
    first.additional_kwargs.setdefault("seen", []).append(state["left"])
    return {"left": state["left"] - 1, "messages": [first, AIMessage(text(state["left"], 3000))]}


fetching = create_agent(Fetching(), [fetch])
gated = create_agent(Fetching(), [fetch], middleware=[HumanInTheLoopMiddleware({"fetch": True})])
nested = StateGraph(MessagesState).add_node("inner", gated).add_edge(START, "inner").compile()
writing = loop(Report, write)
redacting = loop(Counted, redact)
