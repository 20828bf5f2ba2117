"""The adapter for Pydantic AI."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext, ToolFailed, ToolReturn
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset
from pydantic_core import to_jsonable_python

from interlock.client import errors, scopes, telling
from interlock.client.client import Client
from interlock.client.exchanges import Call
from interlock.protocol import values

__all__ = ["GuardedToolset"]


@dataclass
class GuardedToolset(WrapperToolset[AgentDepsT]):
    """Its tools run only as Interlock allows, and once for each of their calls."""

    client: Client

    async def call_tool(
        self,
        name: str,
        tool_args: dict[str, Any],
        ctx: RunContext[AgentDepsT],
        tool: ToolsetTool[AgentDepsT],
    ) -> Any:
        call = _call_of(name, _as_in_schema(tool_args, ctx, tool), ctx, tool, self.client)
        edit: dict[str, Any] | None = None

        async def prepare(approved: dict[str, Any]) -> Callable[[], Awaitable[Any]]:
            nonlocal edit
            args = tool_args
            if telling.is_edited(call.args, approved):
                edit, args = approved, await _validated(approved, tool_args, call, ctx, tool)
            return lambda: self.wrapped.call_tool(name, args, ctx, tool)

        try:
            result = await self.client._guard.arun(call, prepare, telling.stored, _return_value)
        except errors.Answered as answer:
            return str(answer)
        except (errors.Refused, errors.Unsettled) as error:
            # Unlike ModelRetry, this does not invite the model to try again.
            raise ToolFailed(str(error)) from error
        return result if edit is None else telling.with_edit(result, edit)


def _call_of(
    name: str, args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any], client: Client
) -> Call:
    """Everything that names the call is read from the history, so each resume finds the same."""
    proposals = [
        (message, part)
        for message in ctx.messages
        if isinstance(message, ModelResponse)
        for part in message.parts
        if isinstance(part, ToolCallPart) and part.tool_call_id == ctx.tool_call_id
    ]
    conversation, proposed = ctx.conversation_id, args
    if proposals:
        latest = proposals[-1][0]
        conversation = latest.conversation_id
        if len(own := [part for message, part in proposals if message is latest]) == 1:
            # Validation may add a default that differs each time, such as the time of day.
            proposed = values.plain(own[0].args_as_dict())
    # The count is for models that number their calls from zero in each turn. A tool that raises
    # ApprovalRequired has failed, and comes again as approved.
    distinctions = name, proposed, len(proposals), ctx.tool_call_approved
    scope = scopes.current()
    return Call(
        tool=name,
        args=args,
        thread=scope.thread or conversation or client.thread,
        call_id=scopes.unique_id(ctx.tool_call_id or "", *distinctions),
        schema=tool.tool_def.parameters_json_schema,
        description=tool.tool_def.description or "",
        context=scope.context,
    )


def _as_in_schema(
    tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
) -> dict[str, Any]:
    """If a tool's only parameter is a model, the schema has that model's fields at its top."""
    dumped: dict[str, Any] = values.plain(to_jsonable_python(tool_args, fallback=values.plain))
    if len(dumped) == 1 and isinstance(fields := next(iter(dumped.values())), dict):
        with suppress(ValueError):
            again = tool.args_validator.validate_python(fields, context=ctx.validation_context)
            if to_jsonable_python(again, fallback=values.plain) == dumped:
                return fields
    return dumped


async def _validated(
    edit: dict[str, Any],
    tool_args: dict[str, Any],
    call: Call,
    ctx: RunContext[Any],
    tool: ToolsetTool[Any],
) -> dict[str, Any]:
    """An edit passes the same checks as the model's arguments."""
    args: dict[str, Any] = tool.args_validator.validate_json(
        values.canonical(edit), context=ctx.validation_context
    )
    # What was left alone keeps its value, of which JSON may show less, as with a secret.
    for name in args.keys() & tool_args.keys() & edit.keys() & call.args.keys():
        if not telling.is_edited({name: call.args[name]}, {name: edit[name]}):
            args[name] = tool_args[name]
    if tool.args_validator_func:
        checked = tool.args_validator_func(ctx, **args)
        if inspect.isawaitable(checked):
            await checked
    return args


def _return_value(result: Any) -> Any:
    return result.return_value if isinstance(result, ToolReturn) else result
