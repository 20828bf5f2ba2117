"""A call's arguments: as they were asked for, as the tool gets them, and as calls are compared."""

import inspect
import uuid
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from pydantic import BaseModel, SecretBytes, SecretStr

from interlock.protocol import values
from interlock.protocol.values import Json
from interlock.sdk.decorator import Invocation


def of_tool(tool: BaseTool, tool_input: str | dict[str, Any]) -> Json:
    """What the caller asked for, without the state, store and runtime that were injected."""
    if not isinstance(tool_input, dict):
        return {"input": values.plain(tool_input)}
    kept = tool._filter_injected_args(tool_input)
    declared = tool.args_schema.get("properties", {}) if isinstance(tool.args_schema, dict) else {}
    return values.plain({k: v for k, v in tool_input.items() if k in kept or k in declared})


def of_function(invocation: Invocation) -> tuple[Json, str]:
    """The arguments and their digest. Objects that are not data are recorded by their type.
    Two calls with such objects cannot be compared, so they never count as identical."""
    bound = inspect.signature(invocation.function).bind(*invocation.args, **invocation.kwargs)
    bound.apply_defaults()
    given = {name: value for name, value in bound.arguments.items() if not _is_injected(value)}
    opaque = [n for n, v in given.items() if n in ("self", "cls") or _is_opaque(v)]
    given |= {name: f"<{type(given[name]).__name__}>" for name in opaque}
    compared = uuid.uuid4().hex if opaque else _normal(given)
    return values.plain(given), values.digest([invocation.function.__name__, compared])


def digest(name: str, tool: BaseTool | None, args: Json) -> str:
    """The same for "20" and 20 where the schema takes either, and for a default written out."""
    model = _validated(tool, args)
    compared = (
        args if model is None else model.model_dump(exclude_unset=True, exclude_defaults=True)
    )
    return values.digest([name, _normal(compared)])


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
