"""Tools' results on their way into and out of the journal."""

import traceback
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command

from interlock.protocol.wire import Stored, Tell

_serializer = JsonPlusSerializer()
_NOT_KEPT: Stored = ("", b"")
_RAISED = "raised:"


@dataclass(frozen=True)
class Raised:
    """A tool's subagent ended it by handing a command to the parent graph."""

    command: Command[Any]


def dump(result: Any) -> Stored:
    if isinstance(result, Raised):
        name, data = dump(result.command)
        return (_RAISED + name, data) if name else _NOT_KEPT
    try:
        return _serializer.dumps_typed(result)
    except (TypeError, ValueError):
        return _NOT_KEPT


def is_kept(stored: Stored) -> bool:
    return stored != _NOT_KEPT


def load(stored: Stored) -> Any:
    name, data = stored
    result = _serializer.loads_typed((name.removeprefix(_RAISED), data))
    return Raised(result) if name.startswith(_RAISED) else result


def told(tell: Tell, tool: str, call_id: str) -> ToolMessage:
    status = "error" if tell.is_error else "success"
    return ToolMessage(tell.text, name=tool, tool_call_id=call_id, status=status)


def message_in(stored: Stored, call_id: str) -> ToolMessage | None:
    """The part of a stored result that answers the model."""
    result = load(stored) if is_kept(stored) else None
    for part in result if isinstance(result, list) else [result]:
        candidates = [part]
        if isinstance(part, Command) and isinstance(part.update, dict):
            candidates = list(part.update.get("messages") or [])
        for message in candidates:
            if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
                return message
    return None


def describe(error: BaseException) -> str:
    """The exception's type and message, without the notes that LangGraph adds."""
    summary = traceback.TracebackException(type(error), error, None)
    summary.__notes__ = None
    return "".join(summary.format_exception_only()).strip()
