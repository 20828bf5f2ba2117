"""Tells a project's own nodes and middleware from the libraries', which never carry out a call
without its tool."""

import inspect
from collections.abc import Iterator
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.prebuilt import ToolNode
from langgraph.pregel._read import DEFAULT_BOUND

from interlock.runtime.langgraph import versions

_LIBRARIES = ("langchain", "langgraph", "deepagents")
# Decorators such as `@after_model` put their wrapper around the project's function here.
_DECORATORS = "langchain.agents.middleware.types"


def tool_node(node: Any) -> ToolNode | None:
    """LangGraph's own, also under `with_fallbacks`, `with_retry` or `with_config`."""
    runnable = _bare(node)
    return runnable if isinstance(runnable, ToolNode) else None


def keys_of_tool_nodes(graph: Any) -> set[str]:
    """The keys of the state in which they look for calls. `graph` may be a graph's loop."""
    return {found._messages_key for node in graph.nodes.values() if (found := tool_node(node))}


def function_of(node: Any) -> Any:
    """Not asked of a wrapper: `with_fallbacks` evaluates a method's annotations, which may fail."""
    runnable = _bare(node)
    return getattr(runnable, "func", None) or getattr(runnable, "afunc", None)


def _bare(node: Any) -> Any:
    runnable = node.bound
    while isinstance(runnable, RunnableBindingBase | RunnableWithFallbacks):
        if isinstance(runnable, RunnableWithFallbacks):
            runnable = runnable.runnable
        else:
            runnable = runnable.bound
    return runnable


def is_own_node(node: Any) -> bool:
    if found := tool_node(node):
        return _is_own(type(found))
    if node.bound is DEFAULT_BOUND:
        return False
    return _is_own(function_of(node))


def own_middleware(node: ToolNode) -> list[str]:
    """The names of those around the node's calls."""
    return [_name(layer) for layer in _layers(node) if _is_own(layer)]


def is_gated_first(node: ToolNode, tool: str) -> bool:
    """Whether a per-call gate asks about each call of the tool before own middleware gets it."""
    for layer in _layers(node):
        if _is_own(layer):
            return False
        gate = getattr(layer, "__self__", None)
        if isinstance(gate, HumanInTheLoopMiddleware) and versions.asks_per_call(gate):
            settings = gate.interrupt_on.get(tool)
            if settings and not settings.get("when"):
                return True
    return False


def _is_own(code: Any) -> bool:
    module = getattr(code, "__module__", None) or ""
    return module.partition(".")[0] not in _LIBRARIES or module == _DECORATORS


def _name(layer: Any) -> str:
    owner = getattr(layer, "__self__", None)
    return str(getattr(owner, "name", None) or getattr(layer, "__name__", type(layer).__name__))


def _layers(node: ToolNode) -> list[Any]:
    """From the outermost to the innermost."""
    wrapper = node._awrap_tool_call or node._wrap_tool_call
    return [inspect.unwrap(part, stop=inspect.ismethod) for part in parts_of(wrapper)]


def parts_of(wrapper: Any) -> Iterator[Any]:
    """`create_agent` joins its middleware two at a time, and traces each."""
    if getattr(wrapper, "__qualname__", "").endswith("compose_two.<locals>.composed"):
        joined = inspect.getclosurevars(wrapper).nonlocals
        yield from parts_of(joined["outer"])
        yield from parts_of(joined["inner"])
    elif wrapper:
        yield wrapper
