"""A call's arguments: as they were asked for, as the tool gets them, and as calls are compared."""

import inspect
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from decimal import Decimal
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from pydantic import BaseModel, SecretBytes, SecretStr

from interlock.graphs import tools
from interlock.protocol import schemas, values
from interlock.protocol.values import Json
from interlock.sdk.decorator import Invocation


def of_tool(tool: BaseTool, tool_input: str | dict[str, Any]) -> Json:
    """What the caller asked for, without the state, store and runtime that were injected."""
    if not isinstance(tool_input, dict):
        return {"input": values.plain(tool_input)}
    kept = tool._filter_injected_args(tool_input)
    declared = tool.args_schema.get("properties", {}) if isinstance(tool.args_schema, dict) else {}
    return values.plain({k: v for k, v in tool_input.items() if k in kept or k in declared})


def of_function(invocation: Invocation) -> tuple[Json, Json, Json, str]:
    """The arguments to show, the same for rules, what else identifies the call, and its digest.

    `self` and objects that are not data are shown by their type: they may hold credentials. Calls
    with objects that are not data cannot be compared, so they never count as identical.
    """
    function = invocation.function
    bound = inspect.signature(function).bind(*invocation.args, **invocation.kwargs)
    bound.apply_defaults()
    given = {name: value for name, value in bound.arguments.items() if not _is_injected(value)}
    owner = given.get("self", given.get("cls"))
    is_data = owner is None or isinstance(owner, BaseModel | type) or is_dataclass(owner)
    opaque = [name for name, value in given.items() if _is_opaque(value)]
    for name in given.keys() & {"self", "cls", *opaque}:
        given[name] = f"<{type(given[name]).__name__}>"
    identity = [function.__module__, function.__qualname__, _normal(owner) if is_data else None]
    compared = _normal(given) if is_data and not opaque else uuid.uuid4().hex
    return (
        values.plain(given),
        values.for_rules(given),
        identity,
        values.digest([identity, compared]),
    )


def digest(name: str, tool: BaseTool | None, args: Json) -> str:
    """The same for "20" and 20 where the schema takes either, and for a default written out."""
    model = _validated(tool, args)
    compared = (
        args if model is None else model.model_dump(exclude_unset=True, exclude_defaults=True)
    )
    return values.digest([name, _normal(compared)])


def facts(tool: BaseTool | None, args: Json, with_injected: Any = None) -> Json:
    """What a rule's condition sees: the values that the tool would get, defaults included."""
    visible = _validated(tool, args)
    if tool is None or visible is None:
        return schemas.coerced(tools.schema_of(tool) if tool else None, args)
    model = visible
    if isinstance(tool.args_schema, type) and issubclass(tool.args_schema, BaseModel):
        # Only the whole schema has the validators, and it may need what is injected.
        with suppress(Exception):
            model = tool.args_schema.model_validate(with_injected or args)
    found = dict(args)
    for name, field in type(visible).model_fields.items():
        found[name] = found[field.alias or name] = values.for_rules(getattr(model, name))
    return found


def as_received(tool: BaseTool | None, args: Json) -> dict[str, Any]:
    model = _validated(tool, args)
    return dict(args if model is None else model)


def _validated(tool: BaseTool | None, args: Json) -> BaseModel | None:
    try:
        schema = tool.tool_call_schema if tool else None
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            return schema.model_validate(args)
        return None
    except Exception:
        # The tool will refuse these arguments itself, and say why.
        return None


def _normal(value: Any) -> Json:
    if isinstance(value, Mapping):
        return {str(key): _normal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normal(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, Decimal):
        text = f"{value:f}" if abs(value.adjusted()) < 100 else str(value)
        return text.rstrip("0").rstrip(".") if "." in text and "E" not in text else text
    if isinstance(value, SecretStr | SecretBytes):
        return values.plain(value.get_secret_value())
    return values.plain(value)


def _is_injected(value: Any) -> bool:
    is_config = isinstance(value, dict) and "configurable" in value
    return is_config or isinstance(value, Runtime | ToolRuntime)


def _is_opaque(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_is_opaque, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_is_opaque, value))
    kind: Any = type(value)
    return value is not None and kind.__repr__ is object.__repr__
