"""Tools' results on their way into and out of the journal."""

import operator
import sys
import traceback
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools.base import _format_output
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import ParentCommand
from langgraph.types import Command
from pydantic import ValidationError

from interlock.protocol import values
from interlock.protocol.wire import TYPED, Stored, Tell

_serializer = JsonPlusSerializer()
_NOT_KEPT: Stored = ("", b"")
_RAISED = "raised:"
_ERROR = "error:"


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


def dump_error(error: BaseException) -> Stored:
    kind = type(error)
    name, data = dump([kind.__module__, kind.__qualname__, values.plain([error.args, vars(error)])])
    return _ERROR + name, data


def _error_in(stored: Stored) -> BaseException:
    """Of the class that was raised, so that the same `except` catches it."""
    module, name, (args, attributes) = load((stored[0].removeprefix(_ERROR), stored[1]))
    try:
        kind = operator.attrgetter(name)(sys.modules[module])
        error: BaseException = kind.__new__(kind)
        error.args = tuple(args)
        vars(error).update(attributes)
    except (AttributeError, KeyError, TypeError):
        return RuntimeError(f"This call had failed with {name}: {args}")
    return error


def is_kept(stored: Stored) -> bool:
    return stored != _NOT_KEPT


def load(stored: Stored) -> Any:
    name, data = stored
    if name == TYPED:
        return data.decode()
    result = _serializer.loads_typed((name.removeprefix(_RAISED), data))
    return Raised(result) if name.startswith(_RAISED) else result


def told(tell: Tell, tool: str, call_id: str) -> ToolMessage:
    status = "error" if tell.is_error else "success"
    return ToolMessage(tell.text, name=tool, tool_call_id=call_id, status=status)


def replayed(stored: Stored, tool: str, call_id: str | None) -> Any:
    """A stored result, for the call that it belongs to."""
    if stored[0].startswith(_ERROR):
        raise _error_in(stored)
    result = load(stored)
    if isinstance(result, Raised):
        raise ParentCommand(result.command)
    if isinstance(result, ToolMessage):
        # A subagent without checkpoints proposes the same call under a new id.
        result.tool_call_id = call_id or result.tool_call_id
        return result if call_id is not None else result.content
    # What a person or a `reconcile` function supplied is not a message yet.
    return _format_output(result, None, call_id, tool, "success")


def content_of(stored: Stored) -> Any:
    """The part of a stored result that answers the model, or all of it if none does."""
    result = load(stored) if is_kept(stored) else None
    message = _message_in(result)
    return message.content if message else result


def healed(stored: Stored, tool: str, call_id: str) -> ToolMessage:
    result = load(stored) if is_kept(stored) else None
    message = _message_in(result)
    if message and message.tool_call_id == call_id:
        return message
    return told(Tell(_words(result) or "This tool call succeeded.", False), tool, call_id)


def already_executed(stored: Stored) -> Tell:
    """Text only: a stored `Command` would change the graph's state a second time."""
    first = _words(load(stored) if is_kept(stored) else None)
    text = "ALREADY_EXECUTED: an identical call has already succeeded, so this one was not run."
    return Tell(f"{text} The first result: {first}" if first else text, is_error=False)


def _words(result: Any) -> str:
    if message := _message_in(result):
        return str(message.text)
    return "" if result is None or isinstance(result, Command | Raised) else str(result)


def _message_in(result: Any) -> ToolMessage | None:
    for part in result if isinstance(result, list) else [result]:
        update = part.update if isinstance(part, Command) else None
        said = update.get("messages") if isinstance(update, dict) else [part]
        for message in reversed(said if isinstance(said, list) else [said]):
            if isinstance(message, ToolMessage):
                return message
    return None


def describe(error: BaseException) -> str:
    """The exception's type and message, without the notes that LangGraph adds."""
    summary = traceback.TracebackException(type(error), error, None)
    summary.__notes__ = None
    return "".join(summary.format_exception_only()).strip()


def describe_invalid(error: BaseException) -> str:
    if not isinstance(error, ValidationError):
        return describe(error)
    problems = [(".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()]
    return " ".join(
        f"{place}: {problem}." if place else f"{problem}." for place, problem in problems
    )
