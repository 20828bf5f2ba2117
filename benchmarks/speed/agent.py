"""One agent for every server. It imports nothing of Interlock's."""

import ctypes
import signal
import time
import uuid
from pathlib import Path
from typing import Any, Self

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool


@tool
def pay(amount: int) -> str:
    """Say when this began, by the clock that all processes of a machine share."""
    return repr(time.monotonic())


@tool
def block(flag: str, resist: bool) -> str:
    """Create a file, and then wait to be stopped."""
    if resist:
        ctypes.CDLL(None).signal(signal.SIGTERM, ctypes.c_void_p(signal.SIG_IGN))
    Path(flag).touch()
    time.sleep(120)
    return "never stopped"


class Scripted(BaseChatModel):
    """The user's message is "pay", "think SECONDS", "block FILE" or "resist FILE"."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        word, _, rest = messages[-1].text.partition(" ")
        calls: list[Any] = []
        if word == "pay":
            calls = [{"name": "pay", "args": {"amount": 5}}]
        elif word in ("block", "resist"):
            calls = [{"name": "block", "args": {"flag": rest, "resist": word == "resist"}}]
        elif word == "think":
            time.sleep(float(rest))
        reply = AIMessage(
            "" if calls else "Done.",
            tool_calls=[call | {"id": uuid.uuid4().hex} for call in calls],
            usage_metadata={"input_tokens": 90, "output_tokens": 10, "total_tokens": 100},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


graph = create_agent(Scripted(), [pay, block], middleware=[HumanInTheLoopMiddleware({"pay": True})])
