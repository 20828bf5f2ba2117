"""Turns a function's arguments into JSON with a schema, and JSON back into its declared types."""

import functools
import inspect
import json
import typing
from collections.abc import Callable, Collection
from inspect import Parameter
from types import SimpleNamespace
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from interlock.protocol import values


class Signature:
    def __init__(self, function: Callable[..., Any], ignore: Collection[str]) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        names = list(self._signature.parameters)
        if unknown := set(ignore) - set(names):
            raise TypeError(f"ignore names {sorted(unknown)}, but the parameters are {names}.")
        owner = {"self", "cls"} & set(names[:1])
        self._shown = [name for name in names if name not in {*ignore, *owner}]

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound

    def dump(self, bound: inspect.BoundArguments) -> dict[str, Any]:
        return {name: values.plain(bound.arguments[name]) for name in self._shown}

    def apply(self, bound: inspect.BoundArguments, approved: dict[str, Any]) -> None:
        """Replaces each argument that is not as approved: it was edited, or changed meanwhile."""
        if set(approved) != set(self._shown):
            raise ValueError(f"it takes exactly {self._shown}")
        for name, value in self.dump(bound).items():
            if values.canonical(value) != values.canonical(approved[name]):
                bound.arguments[name] = _load(self._types[name], approved[name])

    def load_result(self, result: Any) -> Any:
        return _load(self._adapter(self._signature.return_annotation), result)

    @functools.cached_property
    def schema(self) -> dict[str, Any]:
        typed = [(name, kind) for name, kind in self._types.items() if kind]
        found, definitions = TypeAdapter.json_schemas(
            [(name, "validation", kind) for name, kind in typed], by_alias=False
        )
        return definitions | {
            "type": "object",
            "properties": {name: found.get((name, "validation"), {}) for name in self._shown},
            "required": self._shown,
            "additionalProperties": False,
        }

    @functools.cached_property
    def _types(self) -> dict[str, TypeAdapter[Any] | None]:
        """Made at the first call, when the names in the annotations have been defined."""
        parameters = [self._signature.parameters[name] for name in self._shown]
        return {each.name: self._adapter(each.annotation, each.kind) for each in parameters}

    def _adapter(self, annotation: Any, kind: object = None) -> TypeAdapter[Any] | None:
        """None for a type that JSON cannot stand for."""
        holder = SimpleNamespace(__annotations__={"it": annotation})
        names = getattr(inspect.unwrap(self._function), "__globals__", {})
        try:
            hint: Any = typing.get_type_hints(holder, names, include_extras=True)["it"]
            if hint is Parameter.empty:
                hint = Any
            if kind == Parameter.VAR_POSITIONAL:
                hint = tuple[hint, ...]
            elif kind == Parameter.VAR_KEYWORD:
                hint = dict[str, hint]
            adapter: TypeAdapter[Any] = TypeAdapter(hint)
            if hint is bytes:
                adapter = TypeAdapter(bytes, config={"val_json_bytes": "base64"})
            adapter.json_schema()
        except (NameError, PydanticUserError):
            return None
        return adapter


def _load(adapter: TypeAdapter[Any] | None, value: Any) -> Any:
    if adapter is None:
        raise ValueError(f"{value!r} cannot be turned into the declared type")
    return adapter.validate_json(json.dumps(value), by_alias=False, by_name=True)
