"""Tools and a model for graphs of every form. What really ran is in the bench's files."""

import json
import os
from pathlib import Path
from typing import Annotated

from kit_model import Planned, insist_on_pairs
from kit_tools import mark, until_released
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, tool
from langgraph.types import Command

from interlock import effect


class Reader(Planned):
    """Follows a plan. Given `{"bench": ...}` instead, it writes there what it has been told."""

    def _generate(self, messages, *args, **options):
        if messages[-1].text == "receipt for unlucky":
            raise ConnectionRefusedError("The model is down.")
        if messages[-1].type != "human" or not messages[-1].text.startswith("{"):
            return super()._generate(messages, *args, **options)
        insist_on_pairs(messages)
        blocks = [block for m in messages for block in m.content if isinstance(block, dict)]
        Path(json.loads(messages[-1].text)["bench"], "blocks").write_text(json.dumps(blocks))
        calls = {call["id"]: call for m in messages if m.type == "ai" for call in m.tool_calls}
        told = [[calls[m.tool_call_id], m.text] for m in messages if m.type == "tool"]
        Path(json.loads(messages[-1].text)["bench"], "read").write_text(json.dumps(told))
        return ChatResult(generations=[ChatGeneration(message=AIMessage("I see."))])


class Searcher(Reader):
    """Its provider searches on its own side, and holds the search open while a tool is called."""

    def _generate(self, messages, *args, **options):
        result = super()._generate(messages, *args, **options)
        reply = result.generations[0].message
        if reply.tool_calls:
            search = {"id": "srvtoolu_1", "name": "web_search", "input": {"query": "rates"}}
            reply.content = [{"type": "server_tool_use", **search}]
            reply.response_metadata["model_provider"] = "anthropic"
        return result


class Outdated(Reader):
    """Proposes its call in OpenAI's older form."""

    def _generate(self, messages, *args, **options):
        result = super()._generate(messages, *args, **options)
        reply = result.generations[0].message
        for call in reply.tool_calls:
            old = {"name": call["name"], "arguments": json.dumps(call["args"])}
            reply.tool_calls, reply.additional_kwargs = [], {"function_call": old}
        return result


def act(bench, what, trouble=""):
    if trouble == "retry" and mark(bench, what, f"tried {what}") == 1:
        raise ConnectionRefusedError("Nothing was sent.")
    mark(bench, what)
    if trouble == "cancel":
        until_released(bench)
    if trouble == "kill":
        os._exit(9)
    if trouble == "timeout":
        raise TimeoutError("The bank is silent.")
    return f"receipt for {what}"


@tool
def send(bench: str, what: str, trouble: str = "") -> str:
    """Have an effect."""
    return act(bench, what, trouble)


@tool("send")
def send_by_command(
    bench: str, what: str, call_id: Annotated[str, InjectedToolCallId], trouble: str = ""
) -> Command:
    """Have an effect, and note it in the state too."""
    if trouble == "error":
        said = {"role": "tool", "content": "closed", "tool_call_id": call_id, "status": "error"}
        return Command(update={"messages": [said]})
    said = ToolMessage(act(bench, what, trouble), tool_call_id=call_id)
    return Command(update={"messages": [said], "sent": [what]})


@tool
def debit(bench: str, account: Annotated[str, InjectedToolArg] = "ours") -> str:
    """Debit the account that the application names."""
    return act(bench, account)


class VendorError(Exception):
    pass


@tool
@effect(kind="irreversible")
def wire(bench: str, what: str) -> str:
    """The first time, raise an error of the vendor's own once the money has gone."""
    if mark(bench, what) == 1:
        raise VendorError("code 4711")
    return f"receipt for {what}"


class Sender(BaseTool):
    name: str = "send"
    description: str = "Have an effect."

    def _run(self, bench: str, what: str, trouble: str = "") -> str:
        return act(bench, what, trouble)


def _answered(call):
    return ToolMessage(act(**call["args"]), tool_call_id=call["id"])


class OwnAinvoke(Sender):
    async def ainvoke(self, input, config=None, **options):
        return _answered(input)


class OwnArun(Sender):
    async def arun(self, tool_input, *args, tool_call_id=None, **options):
        return _answered({"args": tool_input, "id": tool_call_id})


class Invoking:
    def invoke(self, input, config=None):
        return _answered(input)


class MixedIn(Invoking, Sender):
    pass


class HandsOn(Sender):
    """Tries twice, as a wrapper with its own retry does."""

    async def ainvoke(self, input, config=None, **options):
        try:
            return await super().ainvoke(input, config, **options)
        except OSError:
            return await super().ainvoke(input, config, **options)
