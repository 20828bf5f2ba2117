"""The review of a call that a rule holds at the guard, and an edit made in that review."""

import dataclasses
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from interlock.protocol import schemas, values
from interlock.protocol.interrupts import Question
from interlock.protocol.values import Json
from interlock.protocol.wire import Begin
from interlock.runtime.langgraph.guard import results
from interlock.runtime.langgraph.loading import tools


def question(call: Begin, tool: BaseTool | None, *, editable: bool, answerable: bool) -> Question:
    """A function's arguments are objects that JSON cannot stand for, and only a model can be
    answered in words."""
    allowed = ["approve", *["edit"] * editable, *["respond"] * answerable, "reject"]
    return dataclasses.replace(
        call.question(*allowed),
        description=tool.description if tool else "",
        schema=(tool and tools.schema_of(tool)) or schemas.inferred(call.args),
    )


def edited_input(tool_input: dict[str, Any], proposed: Json, approved: Json) -> dict[str, Any]:
    """What was injected stays, and so does the very object for an argument that is unchanged."""
    kept = {
        name: value
        for name, value in tool_input.items()
        if name not in proposed
        or (
            name in approved
            and values.canonical(approved[name]) == values.canonical(proposed[name])
        )
    }
    return {**approved, **kept}


def with_notice(result: Any, approved: Json, call_id: str | None) -> Any:
    """The model's own message still has the arguments that it proposed."""
    notice = f"A reviewer changed the arguments of this call to {values.canonical(approved)}."
    for item in results.items_in(result):
        if isinstance(item, ToolMessage) and call_id in (None, item.tool_call_id):
            item.content = _after(notice, item.content)
        elif call_id and isinstance(item, dict) and item.get("tool_call_id") == call_id:
            item["content"] = _after(notice, item.get("content", ""))
    return result


def _after(notice: str, content: str | list[Any]) -> str | list[Any]:
    if isinstance(content, str):
        return f"{notice}\n\nTool response:\n{content}"
    return [{"type": "text", "text": notice}, *content]
