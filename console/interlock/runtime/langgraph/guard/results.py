"""Tools' results on their way into and out of the journal."""

import operator
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools.base import _format_output
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import ParentCommand
from langgraph.types import Command
from pydantic import ValidationError

from interlock.conf import variables
from interlock.protocol import unkept_results, values
from interlock.protocol.past_calls import TYPED, Stored
from interlock.protocol.unkept_results import NOT_KEPT, TOO_LARGE
from interlock.protocol.verdicts import Tell
from interlock.runtime.langgraph import histories

_serializer = JsonPlusSerializer()
_RAISED = "raised:"
_ERROR = "error:"


@dataclass(frozen=True)
class Raised:
    """A tool's subagent ended it by handing a command to the parent graph."""

    command: Command[Any]


def dump(result: Any) -> Stored:
    if isinstance(result, Raised):
        name, data = dump(result.command)
        return (name, data) if name in ("", TOO_LARGE) else (_RAISED + name, data)
    try:
        stored = _serializer.dumps_typed(result)
    except (TypeError, ValueError):
        return NOT_KEPT
    size, limit_mb = len(stored[1]), variables.max_result_mb()
    return unkept_results.too_large(size, limit_mb) if size > limit_mb * values.MEGABYTE else stored


def dump_error(error: BaseException) -> Stored:
    kind = type(error)
    name, data = dump([kind.__module__, kind.__qualname__, values.plain([error.args, vars(error)])])
    return NOT_KEPT if name == TOO_LARGE else (_ERROR + name, data)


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
    return stored != NOT_KEPT


def load(stored: Stored) -> Any:
    name, data = stored
    if name in (TYPED, TOO_LARGE):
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
    result = None if stored[0] == TOO_LARGE else _loaded(stored)
    message = message_in(result)
    return message.content if message else result


def healed(stored: Stored, tool: str, call_id: str) -> ToolMessage:
    result = _loaded(stored)
    if message := message_in(result, call_id) or message_in(result):
        return message.model_copy(update={"tool_call_id": call_id})
    return told(Tell(_words(result) or "This tool call succeeded.", False), tool, call_id)


def already_executed(stored: Stored) -> Tell:
    """Text only: a stored `Command` would change the graph's state a second time."""
    first = _words(_loaded(stored))
    text = "ALREADY_EXECUTED: an identical call has already succeeded, so this one was not run."
    return Tell(f"{text} The first result: {first}" if first else text, is_error=False)


def updates_in(stored: Stored) -> list[tuple[str, Any]]:
    """What a stored result writes to the state of the graph that made the call, key by key."""
    commands = [part for part in _parts(_loaded(stored)) if isinstance(part, Command)]
    return [pair for each in commands if each.graph is None for pair in each._update_as_tuples()]


def message_in(result: Any, call_id: str | None = None) -> ToolMessage | None:
    """The message that answers the call, also inside a `Command`, under any key of its update.

    A handoff's update may hold the whole history, so without a call id the last one counts.
    """
    found = [histories.as_message(item) for item in items_in(result)]
    found = [each for each in found if isinstance(each, ToolMessage)]
    return next((each for each in reversed(found) if call_id in (None, each.tool_call_id)), None)


def items_in(result: Any) -> Iterator[Any]:
    """The result's messages, and all that its commands write, some of which may be messages."""
    for part in _parts(result):
        if isinstance(part, ToolMessage):
            yield part
        elif isinstance(part, Command):
            for _, value in part._update_as_tuples():
                yield from value if isinstance(value, list) else [value]


def _parts(result: Any) -> list[Any]:
    result = result.command if isinstance(result, Raised) else result
    return result if isinstance(result, list) else [result]


def _loaded(stored: Stored) -> Any:
    return load(stored) if is_kept(stored) else None


def _words(result: Any) -> str:
    if message := message_in(result):
        return str(message.text)
    return "" if result is None or isinstance(result, Command | Raised) else str(result)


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
