"""Stops code that goes round the guard, straight to the function of a tool whose call is barred.

`pay.func(**args)` passes no method that could be wrapped. Python's profile hook does see it. That
hook slows every function call, so it is set only while a barred call is with hand-written code.
"""

import inspect
import sys
import threading
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

from langchain_core.tools import BaseTool

# For each barred proposal: the code of its tools, and what to call when that is entered.
_wires: dict[str, tuple[set[CodeType], Callable[[], None]]] = {}


def set_for(proposal_id: str, tools: Iterable[BaseTool], on_entry: Callable[[], None]) -> None:
    _wires[proposal_id] = {code for tool in tools for code in _code_of(tool)}, on_entry
    threading.setprofile(_watch)
    watch_this_thread()


def watch_this_thread() -> None:
    if _wires:
        sys.setprofile(_watch)


def remove(proposal_id: str) -> None:
    if _wires.pop(proposal_id, None) and not _wires:
        threading.setprofile(None)


def remove_all() -> None:
    for proposal_id in list(_wires):
        remove(proposal_id)


def _watch(frame: FrameType, event: str, _: Any) -> None:
    if not _wires:
        sys.setprofile(None)
    elif event == "call":
        for code, on_entry in list(_wires.values()):
            if frame.f_code in code:
                on_entry()


def _code_of(tool: BaseTool) -> list[CodeType]:
    """LangChain's own `_run` serves every tool that is made from a function."""
    bodies = [getattr(tool, name, None) for name in ("func", "coroutine", "_run", "_arun")]
    functions = [inspect.unwrap(body) for body in bodies if callable(body)]
    return [
        function.__code__
        for function in functions
        if hasattr(function, "__code__") and not function.__module__.startswith("langchain_core.")
    ]
