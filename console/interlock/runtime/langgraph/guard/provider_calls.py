"""Calls that a model's provider runs on its own side, such as a web search."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from interlock.protocol import values
from interlock.protocol.wire import Proposed

# The content blocks that providers refuse to see without an answer, each with the field that has
# its id. In order: LangChain's standard one, Anthropic's two, and OpenAI's two.
_CALLS = {
    "server_tool_call": "id",
    "server_tool_use": "id",
    "mcp_tool_use": "id",
    "mcp_approval_request": "id",
    "computer_call": "call_id",
}
_ANSWER_FIELDS = ("tool_use_id", "tool_call_id", "approval_request_id")


def made_in(reply: AIMessage, namespace: str) -> list[Proposed]:
    if isinstance(reply.content, str):
        return []
    found = []
    for position, block in enumerate(reply.content_blocks):
        if block["type"] == "server_tool_call":
            key = values.digest([reply.id, position])[:32]
            args = values.plain(block.get("args") or {})
            name = block.get("name") or "a tool of the provider"
            found.append(Proposed(id=key, key=key, namespace=namespace, tool=name, args=args))
    return found


def ids_in(message: Any) -> list[str]:
    if not isinstance(message, AIMessage):
        return []
    return [call_id for block in _blocks(message) if (call_id := _id_of(block))]


def closed(messages: Sequence[Any]) -> list[Any]:
    """The same messages, with a sentence in place of each such call that has no answer."""
    answered = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    for message in messages:
        for block in _blocks(message):
            answered.update(block[field] for field in _ANSWER_FIELDS if block.get(field))
    return [
        _without(message, unanswered) if (unanswered := {*ids_in(message)} - answered) else message
        for message in messages
    ]


def _without(message: AIMessage, call_ids: set[str]) -> AIMessage:
    content: list[Any] = []
    for block in message.content:
        if not isinstance(block, dict):
            content.append(block)
        elif _id_of(block) in call_ids:
            name = _bare(block).get("name") or _bare(block)["type"]
            text = f"[A call of {name} was left open when its run stopped. Its outcome is unknown.]"
            content.append({"type": "text", "text": text})
        elif (block.get("caller") or {}).get("tool_id") in call_ids:
            # Code that the provider was running has made this call, and that code is now gone.
            content.append({field: block[field] for field in block if field != "caller"})
        else:
            content.append(block)
    return message.model_copy(update={"content": content})


def _id_of(block: dict[str, Any]) -> str | None:
    bare = _bare(block)
    field = _CALLS.get(bare.get("type", ""))
    return bare.get(field) if field else None


def _blocks(message: Any) -> list[dict[str, Any]]:
    content = getattr(message, "content", "")
    return [_bare(block) for block in content if isinstance(block, dict)]


def _bare(block: dict[str, Any]) -> dict[str, Any]:
    """LangChain's standard format wraps the blocks that it does not know."""
    inner = block.get("value") if block.get("type") == "non_standard" else None
    return inner if isinstance(inner, dict) else block
