"""A graph's JSON Schemas and its drawings, for start forms and for Agent Server clients.

Whatever cannot be made is left out. The agent runs all the same.
"""

import dataclasses
import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from langgraph.pregel import Pregel
from pydantic import BaseModel, ConfigDict, create_model
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import get_type_hints, is_typeddict

from interlock.protocol import values
from interlock.protocol.values import Json
from interlock.runtime.langgraph.loading.factories import Graph

_SECRET_NAME = re.compile("key|secret|token|password|credential", re.IGNORECASE)
# A shorter value of a variable turns up in other texts by chance.
_SHORTEST_SECRET = 12

# The schema of a list of messages takes 20 ms, and most of a project's graphs share their types.
_made: list[tuple[object, Json]] = []


def of(graph: Graph) -> dict[str, Json]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        inner = _or_none(lambda: dict(graph.get_subgraphs(recurse=True))) or {}
        own = {name: each for name, each in inner.items() if isinstance(each, Pregel)}
        # To look inside a remote graph is to call its server.
        depth = max((name.count("|") + 1 for name in own), default=0) if own == inner else 0
        return _schemas(graph) | {
            "subgraphs": {name: _schemas(each) for name, each in own.items()},
            "drawings": [_drawing(graph, xray) for xray in range(depth + 1)],
        }


def _drawing(graph: Graph, xray: int) -> Json:
    return _or_none(lambda: values.plain(graph.get_graph(xray=xray).to_json()))


def _schemas(graph: Graph) -> dict[str, Json]:
    builder = getattr(graph, "builder", None)
    kinds = {
        part: getattr(builder, f"{part}_schema", None) for part in ("input", "output", "state")
    } | {"context": graph.context_schema}
    found = {part: _of_type(kind) for part, kind in kinds.items() if kind is not None}
    if found.get("input"):
        found["input"] = _without_aliases(found["input"], kinds["input"])
    found["input"] = found.get("input") or _or_none(lambda: _shown(graph.get_input_jsonschema()))
    found["output"] = found.get("output") or _or_none(lambda: _shown(graph.get_output_jsonschema()))
    # A TypedDict calls each of its keys required, and nothing holds an input to that.
    checked = [part for part in ("input", "context") if _is_checked(kinds[part])]
    return {part: schema for part, schema in found.items() if schema} | {"checked": checked}


def _without_aliases(schema: Json, kind: Any) -> Json:
    """LangGraph takes an input's keys by their fields' names, and silently drops any other."""
    names = {
        alias: name
        for name, field in getattr(kind, "model_fields", {}).items()
        if isinstance(alias := field.validation_alias, str)
    }
    if not names:
        return schema
    properties = {names.get(key, key): part for key, part in schema.get("properties", {}).items()}
    required = [names.get(key, key) for key in schema.get("required", ())]
    return schema | {"properties": properties, "required": required}


def _is_checked(kind: Any) -> bool:
    return isinstance(kind, type) and (
        issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)
    )


def _of_type(kind: Any) -> Json:
    if not is_typeddict(kind):
        return _or_none(lambda: _shown(_generated(kind))) if _is_checked(kind) else None
    with suppress(Exception):
        key = (kind.__name__, kind.__required_keys__, get_type_hints(kind, include_extras=True))
        for known, schema in _made:
            if known == key:
                return schema
        _made.append((key, _shown(_or_none(lambda: _generated(kind)) or _key_by_key(kind))))
        return _made[-1][1]
    return None


class _Lenient(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        """One field that holds a client or a function does not cost the others their schema."""
        return {}


def _generated(kind: Any) -> Json:
    config = ConfigDict(arbitrary_types_allowed=True)
    holder = create_model("Holder", __config__=config, held=(kind, ...))
    whole = holder.model_json_schema(schema_generator=_Lenient)
    schema, definitions = whole["properties"]["held"], whole.get("$defs", {})
    schema.pop("title", None)
    if reference := schema.get("$ref"):
        name = reference.removeprefix("#/$defs/")
        schema = definitions[name]
        if f'"{reference}"' not in values.canonical(values.plain(definitions)):
            del definitions[name]
    return schema | ({"$defs": definitions} if definitions else {})


def _key_by_key(kind: Any, within: tuple[Any, ...] = ()) -> Json:
    """Before Python 3.12, Pydantic refuses the standard library's TypedDict."""
    properties: dict[str, Json] = {}
    definitions: dict[str, Json] = {}
    for name, hint in get_type_hints(kind).items():
        is_nested = is_typeddict(hint) and hint not in within
        make = partial(_key_by_key, within=(*within, kind)) if is_nested else _generated
        properties[name] = _or_none(partial(make, hint)) or {}
        definitions |= properties[name].pop("$defs", {})
    return {
        "title": kind.__name__,
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name in kind.__required_keys__],
        "$defs": definitions,
    }


def _shown(schema: Json) -> Json:
    return _without_secrets(values.plain(schema), "")


def _without_secrets(schema: Json, name: str) -> Json:
    """Everybody who signs in may read a schema, and a default may be a key from the environment."""
    if isinstance(schema, list):
        return [_without_secrets(item, name) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _without_secrets(item, key)
        for key, item in schema.items()
        if key != "default" or name == "properties" or not _may_be_secret(item, name)
    }


def _may_be_secret(default: Json, name: str) -> bool:
    if isinstance(default, dict):
        return any(_may_be_secret(item, f"{name} {key}") for key, item in default.items())
    if isinstance(default, list):
        return any(_may_be_secret(item, name) for item in default)
    if not (isinstance(default, str) and default):
        return False
    long_values = (text for text in os.environ.values() if len(text) >= _SHORTEST_SECRET)
    return bool(_SECRET_NAME.search(name)) or any(text in default for text in long_values)


def _or_none(make: Callable[[], Any]) -> Any:
    try:
        return make()
    except Exception:
        return None
