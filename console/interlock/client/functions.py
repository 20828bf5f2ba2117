"""The decorator for any function."""

import functools
import inspect
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from interlock.client import errors, outcomes, scopes
from interlock.client.answers import Answer
from interlock.client.exchanges import Call
from interlock.client.guarding import Guard
from interlock.client.signatures import Signature


def guarded(
    function: Callable[..., Any], guard: Guard, *, tool: str, thread: str, ignore: Collection[str]
) -> Callable[..., Any]:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("A generator cannot be guarded: it has no single outcome.")
    signature = Signature(function, ignore)

    def call_of(bound: inspect.BoundArguments) -> Call:
        scope, args = scopes.current(), signature.dump(bound)
        return Call(
            tool=tool,
            args=args,
            thread=scope.thread or thread,
            call_id=scopes.unique_id(scope.call_id or uuid.uuid4().hex, tool, args),
            schema=signature.schema,
            description=inspect.getdoc(function) or "",
            context=scope.context,
        )

    def blocking(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(args, kwargs)

        def prepare(approved: dict[str, Any]) -> Callable[[], Any]:
            signature.apply(bound, approved)
            return lambda: _finished(function(*bound.args, **bound.kwargs))

        return guard.run(call_of(bound), prepare, stored)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(args, kwargs)

        async def prepare(approved: dict[str, Any]) -> Callable[[], Any]:
            signature.apply(bound, approved)
            return lambda: function(*bound.args, **bound.kwargs)

        return await guard.arun(call_of(bound), prepare, stored)

    def stored(answer: Answer) -> Any:
        if outcomes.was_kept(answer.result):
            with suppress(ValueError):
                return signature.load_result(answer.result)
        message = f"{tool} has already run, but its result cannot be restored."
        raise errors.AlreadyExecuted(message, answer)

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return functools.wraps(function)(awaited if is_async else blocking)


def _finished(result: Any) -> Any:
    """A coroutine would do its work after the report, and outside the guard."""
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError("This function returned a coroutine. Guard the `async def` itself.")
    return result
