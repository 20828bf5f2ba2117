"""An agent whose conversation grows. It imports nothing of Interlock's."""

import base64
import ctypes
import os
import time
import uuid
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool


def _processor_time(pid: int) -> float:
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


@tool
def fetch(left: int, size: int, log: str, worker: int) -> str:
    """Note the processor time of this process and the worker, and return text that cannot be
    compressed."""
    with open(log, "a") as file:
        print(time.process_time(), _processor_time(worker) if worker else 0, file=file)
    return base64.b64encode(os.urandom(size))[:size].decode()


class Fetching(BaseChatModel):
    """The user's message is "CALLS SIZE FILE PID". It makes that many calls, one at a time."""

    @property
    def _llm_type(self) -> str:
        return "fetching"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        last_call: dict[str, Any]
        if messages[-1].type == "human":
            calls, size, log, worker = messages[-1].text.split()
            last_call = {"left": int(calls), "size": int(size), "log": log, "worker": int(worker)}
        else:
            last_call = vars(messages[-2])["tool_calls"][0]["args"]
        reply = AIMessage(
            "Done.", usage_metadata={"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
        )
        if left := last_call["left"]:
            call = {"name": "fetch", "args": last_call | {"left": left - 1}, "id": uuid.uuid4().hex}
            reply = AIMessage("", tool_calls=[call], usage_metadata=reply.usage_metadata)
        return ChatResult(generations=[ChatGeneration(message=reply)])


graph = create_agent(Fetching(), [fetch])
