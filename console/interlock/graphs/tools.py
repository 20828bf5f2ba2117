"""Finds tools and their schemas. A batched interrupt carries neither."""

import gc
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import model_json_schema
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from interlock.protocol import values
from interlock.protocol.values import Json

_imported: list[BaseTool] = []


def remember_all() -> None:
    """Call it before `gc.freeze()`, which hides what exists by then from later searches."""
    _imported[:] = _in_memory()


def of_graph(graph: Pregel[Any, Any, Any, Any]) -> dict[str, BaseTool]:
    nodes = [node.bound for node in graph.nodes.values()]
    return {
        n: t for node in nodes if isinstance(node, ToolNode) for n, t in node.tools_by_name.items()
    }


def schema_named(name: str, graph: Pregel[Any, Any, Any, Any] | None) -> Json:
    """A subagent's tools are in no node of the root graph, so they are looked for in memory.
    None if there is no such tool, or if several of that name disagree."""
    if graph is not None and (tool := of_graph(graph).get(name)):
        return schema_of(tool)
    schemas = [schema_of(tool) for tool in (*_imported, *_in_memory()) if tool.name == name]
    return schemas[0] if len(set(map(values.canonical, schemas))) == 1 else None


def schema_of(tool: BaseTool) -> Json:
    try:
        schema = tool.tool_call_schema
        return values.plain(schema if isinstance(schema, dict) else model_json_schema(schema))
    except Exception:
        # Pydantic has no JSON Schema for some argument types. Such a tool still runs.
        return None


def own_arguments(tool: BaseTool, tool_input: str | dict[str, Any]) -> Json:
    """What the caller asked for, without the state, store and runtime that were injected."""
    if not isinstance(tool_input, dict):
        return {"input": values.plain(tool_input)}
    kept = tool._filter_injected_args(tool_input)
    declared = tool.args_schema.get("properties", {}) if isinstance(tool.args_schema, dict) else {}
    return values.plain({k: v for k, v in tool_input.items() if k in kept or k in declared})


def _in_memory() -> list[BaseTool]:
    # Not isinstance(): it would wake lazy proxies by reading their __class__.
    return [thing for thing in gc.get_objects() if BaseTool in type(thing).__mro__]
