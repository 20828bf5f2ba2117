"""Middleware that has only a blocking hook."""

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain_core.messages import ToolMessage
from truth_graphs import passes_it_on
from truth_tools import Reader, act, send


@wrap_tool_call
def blocks_and_passes_it_on(request, handler):
    return handler(request)


@wrap_tool_call
def blocks_and_does_it_itself(request, handler):
    return ToolMessage(act(**request.tool_call["args"]), tool_call_id=request.tool_call["id"])


@wrap_model_call
def blocks_around_the_model(request, handler):
    return handler(request)


blocking_middleware = create_agent(Reader(), [send], middleware=[blocks_and_does_it_itself])
blocking_passing = create_agent(
    Reader(), [send], middleware=[blocks_around_the_model, blocks_and_passes_it_on, passes_it_on]
)
