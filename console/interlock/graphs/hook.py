"""Puts the guard in front of every LangChain tool, in the executor and in no other process.

LangGraph cannot add middleware to a compiled graph, and a callback cannot return a result, so
`BaseTool.run` and `BaseTool.arun` are wrapped.
"""

import asyncio
import functools
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, base

from interlock.graphs import tools
from interlock.graphs.guard import Call, Guard, Halted, current_call

# How often a call asks again while the same call is in flight elsewhere.
_POLL_SECONDS = 0.05

# Not a context variable: a thread that a tool starts would not inherit one.
_guard: Guard | None = None


@contextmanager
def guarding(guard: Guard) -> Iterator[None]:
    global _guard
    _install()
    _guard = guard
    try:
        yield
    finally:
        _guard = None


def _open(tool: BaseTool, tool_input: Any, options: dict[str, Any]) -> Call:
    if _guard is None or _guard.pid != os.getpid():
        raise Halted(f"{tool.name} was called outside its run's attempt or process.")
    return _guard.call(
        tool.name,
        tools.own_arguments(tool, tool_input),
        options.get("tool_call_id"),
        ensure_config(options.get("config")),
    )


@functools.cache
def _install() -> None:
    run, arun, handle_error = BaseTool.run, BaseTool.arun, base._handle_tool_error

    @functools.wraps(run)
    def guarded_run(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        call = _open(tool, tool_input, options)
        while not call.ask():
            time.sleep(_POLL_SECONDS)
        if call.may_run:
            with call.journalled():
                call.result = run(tool, tool_input, *args, **options)
        return call.result

    @functools.wraps(arun)
    async def guarded_arun(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        call = _open(tool, tool_input, options)
        # Asking blocks the loop for a moment, so no task is cancelled half way through it.
        while not call.ask():
            await asyncio.sleep(_POLL_SECONDS)
        if call.may_run:
            with call.journalled():
                call.result = await arun(tool, tool_input, *args, **options)
        return call.result

    @functools.wraps(handle_error)
    def seen_handle_error(error: Any, **options: Any) -> Any:
        """`handle_tool_error` turns an exception into a result before the wrapper can see it."""
        if call := current_call.get():
            call.handled = error
        return handle_error(error, **options)

    BaseTool.run = guarded_run  # type: ignore[method-assign, assignment]
    BaseTool.arun = guarded_arun  # type: ignore[method-assign, assignment]
    base._handle_tool_error = seen_handle_error  # type: ignore[assignment]
