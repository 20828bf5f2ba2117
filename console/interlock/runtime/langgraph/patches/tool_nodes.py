"""Meets a tool node's call before the project's own middleware does, which may carry it out itself.

The rules are applied to the call as the model proposed it. If the middleware hands it on, the guard
applies them again, to what the tool then gets.
"""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode

from interlock.protocol import values
from interlock.runtime.langgraph.guard import (
    arguments,
    call_keys,
    current,
    handover,
    outcomes,
    unjournalled,
)
from interlock.runtime.langgraph.guard.calls import Call
from interlock.runtime.langgraph.guard.state import Guard
from interlock.runtime.langgraph.loading import own_code
from interlock.runtime.langgraph.loading.declared import NOTHING
from interlock.runtime.langgraph.patches.probe import Probe, one_node, proposing


def install() -> None:
    run_one, arun_one = ToolNode._run_one, ToolNode._arun_one

    @functools.wraps(run_one)
    def screened(node: ToolNode, proposed: Any, input_type: Any, runtime: Any) -> Any:
        call = _screen(current.required_guard(), node, proposed, runtime)
        if call is None:
            return run_one(node, proposed, input_type, runtime)
        if not call.done:
            approved = proposed | {"args": call.tool_input}
            call.result = run_one(_watched(node, call), approved, input_type, runtime)
        return _noted(call)

    @functools.wraps(arun_one)
    async def ascreened(node: ToolNode, proposed: Any, input_type: Any, runtime: Any) -> Any:
        call = _screen(current.required_guard(), node, proposed, runtime)
        if call is None:
            return await arun_one(node, proposed, input_type, runtime)
        if not call.done:
            approved = proposed | {"args": call.tool_input}
            call.result = await arun_one(_watched(node, call), approved, input_type, runtime)
        return _noted(call)

    ToolNode._run_one = screened  # type: ignore[method-assign, assignment]
    ToolNode._arun_one = ascreened  # type: ignore[method-assign, assignment]


def _screen(guard: Guard, node: ToolNode, proposed: Any, runtime: Any) -> Call | None:
    """None if only the libraries' code stands between the node and the guard."""
    name, tool = proposed["name"], node.tools_by_name.get(proposed["name"])
    if not own_code.own_middleware(node):
        return None
    args = arguments.of_tool(tool, proposed["args"]) if tool else values.plain(proposed["args"])
    declarations = guard.declarations
    call = Call(
        guard=guard,
        name=name,
        args=args,
        digest=arguments.digest(name, tool, args),
        declaration=declarations.of_tool(tool) if tool else declarations.of(name, NOTHING),
        tool=tool,
        tool_input=proposed["args"],
        call_id=proposed["id"] or "",
        config=runtime.config,
    )
    call_keys.name_as_proposed(call)
    call.screen(is_gated=own_code.is_gated_first(node, name))
    return call


def _watched(node: ToolNode, call: Call) -> ToolNode:
    """A copy in which each layer is watched, since one may retry another that carries out calls."""

    def enter(layers: list[Any], execute: Any, request: Any) -> Any:
        if not layers:
            return execute(request)
        with _not_repeated(call):
            return layers[0](request, functools.partial(enter, layers[1:], execute))

    async def aenter(layers: list[Any], execute: Any, request: Any) -> Any:
        if not layers:
            return await execute(request)
        with _not_repeated(call):
            return await layers[0](request, functools.partial(aenter, layers[1:], execute))

    watched = copy.copy(node)
    if blocking := list(own_code.parts_of(node._wrap_tool_call)):
        watched._wrap_tool_call = lambda request, execute: enter(blocking, execute, request)
    if awaited := list(own_code.parts_of(node._awrap_tool_call)):
        watched._awrap_tool_call = lambda request, execute: aenter(awaited, execute, request)
    return watched


@contextmanager
def _not_repeated(call: Call) -> Iterator[None]:
    if call.proposal and call.proposal.is_in_doubt:
        unjournalled.stop_before(call.guard, call.name)
    try:
        yield
    except GraphBubbleUp:
        raise
    except Exception as error:
        if call.proposal and not call.proposal.taken_by:
            handover.note_unguarded(call.guard, call.proposal)
            if not call.declaration.kind.is_safe_to_repeat:
                call.proposal.is_in_doubt |= outcomes.is_unknown(error, call.declaration)
        raise


def _noted(call: Call) -> ToolMessage | Any:
    if call.done or call.proposal is None:
        return call.result
    handover.note_unguarded(call.guard, call.proposal)
    return call.with_edit_notice(call.result)


async def problem() -> str:
    carried_out = []

    async def middleware(request: Any, handler: Any) -> ToolMessage:
        carried_out.append(request)
        return ToolMessage("Done", tool_call_id=request.tool_call["id"])

    graph = one_node(ToolNode([], awrap_tool_call=middleware)).compile()
    await Probe().run(graph, proposing("probe"))
    return "middleware got a refused call" if carried_out else ""
