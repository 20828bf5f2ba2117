"""Finds tools and their schemas. A batched interrupt carries neither."""

import functools
import gc
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from interlock.protocol import values
from interlock.protocol.values import Json
from interlock.runtime.langgraph.loading import own_code
from interlock.runtime.langgraph.loading.declared import Declarations
from interlock.sdk import decorator
from interlock.sdk.declarations import Declaration

_imported: list[BaseTool] = []
# By factories, since the import.
_made: list[BaseTool] = []


def remember_all() -> None:
    """Call it before `gc.freeze()`, which hides what exists by then from later searches."""
    _imported[:] = _in_memory()


def remember_made() -> None:
    imported = set(map(id, _imported))
    _made.clear()
    _made.extend([tool for tool in _in_memory() if id(tool) not in imported])


def of_graph(graph: Pregel[Any, Any, Any, Any]) -> dict[str, BaseTool]:
    nodes = filter(None, map(own_code.tool_node, graph.nodes.values()))
    return {name: tool for node in nodes for name, tool in node.tools_by_name.items()}


def known() -> list[BaseTool]:
    return [*_imported, *_made]


def names() -> list[str]:
    """Of the known tools and the `@effect` functions."""
    return sorted({tool.name for tool in known()} | set(decorator.functions))


def argument_names() -> dict[str, set[str]]:
    """A tool's schema outranks its function, which may also take what is injected."""
    found: dict[str, set[str]] = {}
    for tool in known():
        found.setdefault(tool.name, set()).update((schema_of(tool) or {}).get("properties", ()))
    return decorator.parameters | found


def named(name: str, graph: Pregel[Any, Any, Any, Any] | None) -> list[BaseTool]:
    """A subagent's tools are in no node of the root graph, so they are looked for in memory."""
    return _listed(name, graph) or [tool for tool in _in_memory() if tool.name == name]


def _listed(name: str, graph: Pregel[Any, Any, Any, Any] | None) -> list[BaseTool]:
    if graph is not None and (tool := of_graph(graph).get(name)):
        return [tool]
    return [tool for tool in known() if tool.name == name]


def only_named(name: str, graph: Pregel[Any, Any, Any, Any] | None) -> BaseTool | None:
    """None if there is no such tool, or if several of that name differ in their arguments."""
    found = named(name, graph)
    if len(found) == 1:
        return found[0]
    return found[0] if len({values.canonical(schema_of(tool)) for tool in found}) == 1 else None


class _WithDecimals(GenerateJsonSchema):
    """Pydantic's schema for a decimal takes any string."""

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        return {**super().decimal_schema(schema), "format": "decimal"}


@functools.lru_cache(256)
def _json_schema(model: type[BaseModel]) -> Json:
    return model.model_json_schema(schema_generator=_WithDecimals)


def schema_of(tool: BaseTool) -> Json:
    try:
        schema = tool.tool_call_schema
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            return values.plain(_json_schema(schema))
        # Else it is a model of Pydantic 1.
        return values.plain(schema if isinstance(schema, dict) else schema.schema())
    except Exception:
        # Pydantic has no JSON Schema for some argument types. Such a tool still runs.
        return None


def declaration_named(
    name: str, graph: Pregel[Any, Any, Any, Any], declarations: Declarations
) -> Declaration | None:
    """Of a tool or an `@effect` function. None if several have the name and undo differently."""
    # Not `named`: it would search the whole heap for each function of each agent at start-up.
    found = [declarations.of_tool(tool) for tool in _listed(name, graph)] or [
        declarations.of(name, each) for each in decorator.functions.get(name, [])
    ]
    return found[0] if len({each.compensate for each in found}) == 1 else None


def _in_memory() -> list[BaseTool]:
    # Not isinstance(): it would wake lazy proxies by reading their __class__.
    return [thing for thing in gc.get_objects() if BaseTool in type(thing).__mro__]
