"""Puts `guard/shells.py` between LangChain's `ShellToolMiddleware` and its process.

The middleware loses that process at every pause, and would run an approved command in a new shell,
in another folder.
"""

import functools
import inspect
from typing import Any

from langchain.agents.middleware.shell_tool import ShellToolMiddleware

from interlock.runtime.langgraph.guard import shells

_REPLACED = ("_get_or_create_resources", "_run_shell_tool")


def install() -> None:
    run_tool: Any = ShellToolMiddleware._run_shell_tool

    def run_in_place(middleware: Any, resources: Any, payload: Any, *, tool_call_id: Any) -> Any:
        command = functools.partial(
            run_tool, middleware, resources, payload, tool_call_id=tool_call_id
        )
        return shells.run(resources, payload, tool_call_id, command)

    ShellToolMiddleware._get_or_create_resources = shells.resources_of  # type: ignore[method-assign, assignment]
    ShellToolMiddleware._run_shell_tool = run_in_place  # type: ignore[method-assign, assignment]


async def problem() -> str:
    """The machine may have no shell to start, so this reads which methods the tool calls."""
    tool: Any = ShellToolMiddleware().tools[0]
    called = inspect.unwrap(tool.func).__code__.co_names
    for name in _REPLACED:
        is_ours = getattr(ShellToolMiddleware, name).__module__.startswith("interlock.")
        if not (is_ours and name in called):
            return "the shell tool would not get its folder back after a pause"
    return ""
