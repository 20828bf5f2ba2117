"""Runs middleware that has only a blocking `wrap_tool_call` or `wrap_model_call`.

The executor awaits every graph, and LangChain raises an error when it has to await such a hook.
`create_agent` takes the hooks as it builds a graph, so this comes before agents are imported.
"""

import asyncio
import functools
from typing import Any

from langchain.agents.middleware import AgentMiddleware

_HOOKS = ("wrap_tool_call", "wrap_model_call")


@functools.cache
def install() -> None:
    for name in _HOOKS:
        setattr(AgentMiddleware, f"a{name}", _in_a_thread(name))


def _in_a_thread(name: str) -> Any:
    async def awaited(middleware: Any, request: Any, handler: Any) -> Any:
        loop = asyncio.get_running_loop()

        def blocking_handler(request: Any) -> Any:
            return asyncio.run_coroutine_threadsafe(handler(request), loop).result()

        return await asyncio.to_thread(getattr(middleware, name), request, blocking_handler)

    return awaited


async def problem() -> str:
    class Blocking(AgentMiddleware):
        def wrap_tool_call(self, request: Any, handler: Any) -> Any:
            return handler(request + 1)

    async def handler(request: Any) -> Any:
        return request + 1

    middleware: Any = Blocking()
    return "" if await middleware.awrap_tool_call(0, handler) == 2 else "a hook was left out"
