"""Shows the guard an error that a tool's `handle_tool_error` turns into a result.

Otherwise a timeout would read as a plain failure, and the call could be repeated blindly.
"""

import functools
from typing import Any

from langchain_core.tools import StructuredTool, ToolException, base
from langgraph.prebuilt import ToolNode

from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Finish
from interlock.runtime.langgraph.guard.calls import current_call
from interlock.runtime.langgraph.patches.probe import Probe, one_node, proposing


def install() -> None:
    handle_error = base._handle_tool_error

    @functools.wraps(handle_error)
    def seen(error: Any, **options: Any) -> Any:
        if call := current_call.get():
            call.hidden_error = call.hidden_error or error
        return handle_error(error, **options)

    base._handle_tool_error = seen  # type: ignore[assignment]


async def problem() -> str:
    def time_out() -> None:
        raise ToolException from TimeoutError()

    tool = StructuredTool.from_function(time_out, None, "probe", "Fails.", handle_tool_error=True)
    probe = Probe(allows=1)
    await probe.run(one_node(ToolNode([tool])).compile(), proposing(tool.name))
    outcomes = [outcome.status for outcome in probe.asked(Finish)]
    return "" if outcomes == [EffectStatus.UNKNOWN] else "a tool's timeout was taken for a failure"
