"""The adapter for the OpenAI Agents SDK."""

import copy
import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

import jsonschema
from agents import FunctionTool, RunContextWrapper
from agents import tool as sdk
from agents.tool_context import ToolContext

from interlock.client import errors, scopes, telling
from interlock.client.client import Client
from interlock.client.exchanges import Call
from interlock.protocol import values
from interlock.protocol.errors import Invalid

__all__ = ["guard_tool"]


def guard_tool(tool: FunctionTool, client: Client) -> FunctionTool:
    """A copy of the tool that runs only as Interlock allows, and once for each of its calls."""
    if not isinstance(tool, FunctionTool):
        raise TypeError(f"guard_tool takes a FunctionTool, as @function_tool makes. Got {tool!r}.")

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        try:
            args = _checked(tool, text)
        except (Invalid, jsonschema.ValidationError) as error:
            return f"{tool.name} was not run, because its arguments are invalid: {error.message}"
        invocation = _Invocation(tool, context, args)
        call = _call_of(tool, context, args, client)
        try:
            result = await client._guard.arun(call, invocation.prepare, telling.stored)
        except Exception as error:
            if error is invocation.swallowed:
                return invocation.words
            if isinstance(error, errors.Refused | errors.Answered | errors.Unsettled):
                return str(error)
            raise
        if invocation.edit is None or tool.output_json_schema:
            return result
        return telling.with_edit(result, invocation.edit)

    guarded = copy.copy(tool)
    guarded.on_invoke_tool = invoke
    # The tool's own time starts after the review.
    guarded.timeout_seconds = None
    return guarded


def _checked(tool: FunctionTool, text: str) -> dict[str, Any]:
    """No reviewer is asked about arguments that the SDK would turn down, or would change."""
    args = values.parse(text or "{}")
    if not isinstance(args, dict):
        raise Invalid("They must be a JSON object.")
    jsonschema.validate(args, tool.params_json_schema)
    return args


def _call_of(
    tool: FunctionTool, context: ToolContext[Any], args: dict[str, Any], client: Client
) -> Call:
    scope, config, given_id = scopes.current(), context.run_config, context.tool_call_id
    # Some models number their calls from zero in each turn.
    earlier_uses = sum(
        item.get("type") == "function_call_output" and item.get("call_id") == given_id
        for item in context.turn_input
    )
    return Call(
        tool=tool.qualified_name,
        args=args,
        thread=scope.thread or (config and config.group_id) or client.thread,
        call_id=scopes.unique_id(given_id, tool.qualified_name, args, earlier_uses),
        schema=tool.params_json_schema,
        description=tool.description,
        context=scope.context,
    )


class _Invocation:
    """Runs the tool as the SDK would, but raises what the SDK turns into words for the model.
    Otherwise an error or a timeout would be reported as a success."""

    def __init__(self, tool: FunctionTool, context: ToolContext[Any], args: dict[str, Any]) -> None:
        self._tool, self._context, self._args = tool, context, args
        self.edit: dict[str, Any] | None = None
        self.swallowed: Exception | None = None
        self.words: Any = None

    async def prepare(self, approved: dict[str, Any]) -> Callable[[], Awaitable[Any]]:
        if telling.is_edited(self._args, approved):
            self.edit = _checked(self._tool, json.dumps(approved))
            self._context.tool_arguments = json.dumps(approved)
        return lambda: self._run(json.dumps(approved))

    async def _run(self, text: str) -> Any:
        watched = copy.copy(self._tool)
        sdk.set_function_tool_failure_error_function(watched, self._on_error)
        watched.timeout_error_function = self._on_timeout
        result = await sdk.invoke_function_tool(
            function_tool=watched, context=self._context, arguments=text
        )
        if self.swallowed:
            self.words = result
            raise self.swallowed
        return result

    async def _on_error(self, context: RunContextWrapper[Any], error: Exception) -> str | None:
        words = await sdk.maybe_invoke_function_tool_failure_error_function(
            function_tool=self._tool, context=context, error=error
        )
        if words is not None:
            self.swallowed = error
        return words

    async def _on_timeout(self, context: RunContextWrapper[Any], error: Exception) -> str:
        self.swallowed = error
        if self._tool.timeout_error_function is None:
            return str(error)
        words = self._tool.timeout_error_function(context, error)
        return await words if inspect.isawaitable(words) else words
