"""A call's arguments: as they were asked for, as the tool gets them, and as calls are compared."""

import inspect
import uuid
from collections.abc import Mapping
from dataclasses import is_dataclass
from decimal import Decimal
from typing import Any

from langchain_core.runnables.config import CONFIG_KEYS
from langchain_core.tools import BaseTool, Tool
from langchain_core.tools.base import _is_injected_arg_type, get_all_basemodel_annotations
from langchain_core.utils.pydantic import get_fields
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from pydantic import BaseModel, SecretBytes, SecretStr

from interlock.protocol import facts as rule_facts
from interlock.protocol import schemas, values
from interlock.protocol.values import Json
from interlock.runtime.langgraph.loading import tools
from interlock.sdk.decorator import Invocation


def of_tool(tool: BaseTool, tool_input: str | dict[str, Any]) -> Json:
    """What the caller asked for, without the state, store and runtime that were injected."""
    if not isinstance(tool_input, dict):
        return {"input": values.plain(tool_input)}
    # An older LangChain leaves the runtime in, where a tool's schema has a field for it.
    tool_input = {k: v for k, v in tool_input.items() if not isinstance(v, ToolRuntime)}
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
    seen = _function_facts(bound, given)
    for name in given.keys() & {"self", "cls", *opaque}:
        given[name] = f"<{type(given[name]).__name__}>"
    identity = [function.__module__, function.__qualname__, _normal(owner) if is_data else None]
    compared = _normal(given) if is_data and not opaque else uuid.uuid4().hex
    return values.plain(given), seen, identity, values.digest([identity, compared])


def _function_facts(bound: inspect.BoundArguments, given: dict[str, Any]) -> Json:
    found: dict[str, Json] = {}
    for name, value in given.items():
        if name in ("self", "cls") and not isinstance(value, str | int | float):
            found[name] = f"<{type(value).__name__}>"
        elif _is_opaque(value):
            found[name] = rule_facts.unreadable("an object that is not data")
        else:
            found[name] = rule_facts.of(value)
        if bound.signature.parameters[name].kind == inspect.Parameter.VAR_KEYWORD:
            # Its caller has given these by name, like any other.
            found = found[name] | found
    return found


def digest(name: str, tool: BaseTool | None, args: Json) -> str:
    """The same for "20" and 20 where the schema takes either, and for a default written out."""
    model = _validated(tool, args)
    compared = (
        args if model is None else model.model_dump(exclude_unset=True, exclude_defaults=True)
    )
    return values.digest([name, _normal(compared)])


def facts(tool: BaseTool | None, args: Json, with_injected: Any = None) -> Json:
    """What a rule's condition sees: the values that the tool would get, defaults included."""
    if tool is None:
        return rule_facts.of(args)
    given = args if with_injected is None else with_injected
    try:
        first, second = _received(tool, given), _received(tool, given)
    except Exception:
        # The tool will refuse these arguments itself, or this is the agent's own gate, where
        # nothing has been injected yet. The guard judges the call again before it runs.
        model = _validated(tool, args)
        if model is None:
            return schemas.coerced(tools.schema_of(tool), args)
        first = second = rule_facts.of(model)
    changing = rule_facts.unreadable("a value that the tool's schema makes anew for each call")
    found = {
        name: first[name] if name in first and first.get(name) == second.get(name) else changing
        for name in first | second
    }
    found = _with_aliases(tool, found)
    if _has_own_way_in(tool):
        # Its code may use the arguments as they came, and not as its schema reads them.
        unparsed = rule_facts.unreadable("a value that the tool may or may not convert")
        found |= {name: unparsed for name in args if found.get(name, unparsed) != args[name]}
    return found


def _has_own_way_in(tool: BaseTool) -> bool:
    methods = [getattr(type(tool), name) for name in ("invoke", "ainvoke", "run", "arun")]
    return any(
        not method.__module__.startswith(("langchain_core.", "interlock.")) for method in methods
    )


def _received(tool: BaseTool, given: Any) -> dict[str, Json]:
    """From the tool's own parsing of its input, without what is injected."""
    if isinstance(given, dict):
        # A validator may change what it is given.
        given = {name: _copied(value) for name, value in given.items()}
    positional, named = tool._to_args_and_kwargs(given, "")
    schema = tools.schema_of(tool) or {}
    body = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    parameters = _parameters(body)
    hidden = _injected_names(tool)
    hidden |= {name for name, value in named.items() if isinstance(value, ToolRuntime)}
    found = {name: value for name, value in named.items() if name not in hidden}
    if positional:
        # A single input goes to the first parameter, whatever the caller has called it.
        if isinstance(tool, Tool) and tool.args_schema is None:
            names = ["tool_input", "__arg1"]
        else:
            names = [*schema.get("properties", ())][:1]
        called = ["input"] if isinstance(given, str) else [*given][:1]
        others = {*schema.get("properties", ())} - {*names}
        found = {name: positional[0] for name in [*called, *names] if name not in others}
    for name in schema.get("properties", {}).keys() - found.keys():
        if name in parameters and parameters[name].default is not inspect.Parameter.empty:
            found[name] = parameters[name].default
    seen: dict[str, Json] = rule_facts.of(found)
    is_checked = isinstance(tool.args_schema, type) and not isinstance(given, str)
    return seen if is_checked else schemas.as_declared(schema, seen)


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if type(value) is list else value


def _parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def _injected_names(tool: BaseTool) -> set[str]:
    names = set(tool._injected_args_keys)
    if isinstance(tool.args_schema, type):
        annotations = get_all_basemodel_annotations(tool.args_schema)
        names |= {name for name, kind in annotations.items() if _is_injected_arg_type(kind)}
    return names


def _with_aliases(tool: BaseTool, found: dict[str, Json]) -> dict[str, Json]:
    """A rule may know an argument by the name that the model uses, or by the tool's own."""
    fields = get_fields(tool.args_schema) if isinstance(tool.args_schema, type) else {}
    both = dict(found)
    for name in fields.keys() & found.keys():
        for alias in (fields[name].alias, getattr(fields[name], "validation_alias", None)):
            if isinstance(alias, str) and both.setdefault(alias, found[name]) != found[name]:
                both[alias] = rule_facts.unreadable("two arguments that go by one name")
    return both


def forged(tool: BaseTool, proposed: Mapping[str, Any], tool_input: Any) -> list[str]:
    """The injected arguments whose values are the model's own. `ToolNode` drops those, but a
    hand-written node may pass them on, and no card or rule would see them."""
    if not isinstance(tool_input, dict):
        return []
    hidden = tool_input.keys() - of_tool(tool, tool_input).keys()
    return sorted(name for name in hidden & proposed.keys() if tool_input[name] is proposed[name])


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
    is_config = isinstance(value, dict) and "configurable" in value and {*value} <= {*CONFIG_KEYS}
    return is_config or isinstance(value, Runtime | ToolRuntime)


def _is_opaque(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_is_opaque, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_is_opaque, value))
    kind: Any = type(value)
    return value is not None and kind.__repr__ is object.__repr__
