"""Agents that produce as much text as they are told to."""

import random
import time
import uuid
from itertools import takewhile
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph


def text_of(size):
    """Words that do not compress well, between a known start and a known end."""
    return f"First {random.randbytes(size // 9 * 4 + 4).hex(' ', 4)[: size - 11]} last"


@tool
def fetch(size: int, number: int) -> str:
    """Return this many characters."""
    return text_of(size)


@tool
def wait(file: str) -> str:
    """Return once this file exists."""
    give_up = time.monotonic() + 120
    while not Path(file).exists() and time.monotonic() < give_up:
        time.sleep(0.05)
    return f"Found {Path(file).name}."


class Obedient(BaseChatModel):
    """Makes one call for each word of the user's: `fetch` for a number, and `wait` for a path."""

    _llm_type = property(lambda self: "obedient")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        since = list(takewhile(lambda message: message.type != "human", reversed(messages)))
        done = len(since) // 2
        word = "".join(messages[-len(since) - 1].text.split()[done : done + 1])
        calls = []
        if word.isdecimal():
            calls = [{"name": "fetch", "args": {"size": int(word), "number": done}}]
        elif word.startswith("/"):
            calls = [{"name": "wait", "args": {"file": word}}]
        reply = AIMessage(
            "" if calls else "All done.",
            tool_calls=[call | {"id": uuid.uuid4().hex} for call in calls],
            usage_metadata={"input_tokens": 90, "output_tokens": 10, "total_tokens": 100},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


def report(state):
    if state.get("fails"):
        raise ValueError(text_of(state["size"]))
    return {"title": "The year", "report": text_of(state["size"])}


graph = create_agent(Obedient(), [fetch, wait])
reporting = StateGraph(dict).add_node(report).add_edge(START, "report").compile()
