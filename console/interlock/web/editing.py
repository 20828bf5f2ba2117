"""The edit form: a field for each argument, typed from the tool's schema."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from interlock.protocol import values
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json

# A browser changes or drops these, so text that holds one is edited as JSON.
_UNTYPEABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_ONE_LINE = 70
_LEFT_OUT = object()


class Widget(StrEnum):
    LINE = "line"
    TEXT = "text"
    NUMBER = "number"
    CHOICE = "choice"
    JSON = "json"


@dataclass(frozen=True, kw_only=True)
class Field:
    name: str
    input_name: str
    widget: Widget
    proposed: Json
    initial: str
    help: str
    nullable: bool
    choices: list[tuple[str, str]] = field(default_factory=list)

    def read(self, typed: str) -> Json:
        typed = _unix_lines(typed)
        # An untouched field keeps its exact value, whatever the browser did to its line ends.
        if typed == _unix_lines(self.initial):
            return self.proposed
        if self.widget in (Widget.LINE, Widget.TEXT):
            crlf = "\r\n" in self.initial and "\n" not in self.initial.replace("\r\n", "")
            return typed.replace("\n", "\r\n") if crlf else typed
        if not typed.strip():
            return None if self.nullable else _LEFT_OUT
        if self.widget == Widget.NUMBER:
            return _number(typed.strip())
        return values.parse(typed)


def fields(schema: Json, proposed: dict[str, Json]) -> list[Field]:
    """A proposed argument that the tool does not have gets no field, and an edit drops it."""
    known = schema.get("properties", {})
    takes_any = "properties" not in schema or schema.get("additionalProperties", False) is not False
    names = [name for name in proposed | known if name in known or takes_any]
    return [
        _field(name, f"arg-{index}", schema, known.get(name), proposed.get(name, _LEFT_OUT))
        for index, name in enumerate(names)
    ]


def read(form: list[Field], posted: Mapping[str, str]) -> dict[str, Json]:
    args, problems = {}, {}
    for each in form:
        try:
            args[each.name] = each.read(posted.get(each.input_name, each.initial))
        except Invalid as error:
            problems[f"args.{each.name}"] = error.message
    if problems:
        raise Invalid.at(problems)
    return {name: value for name, value in args.items() if value is not _LEFT_OUT}


def _field(name: str, input_name: str, root: Json, schema: Json, proposed: Json) -> Field:
    outer = _resolved(root, schema)
    branches = [_resolved(root, part) for part in outer.get("anyOf", [outer])]
    filled = [part for part in branches if part.get("type") != "null"]
    inner = filled[0] if len(filled) == 1 else {}
    nullable = len(filled) < len(branches)
    blank = proposed is _LEFT_OUT or proposed is None
    options = [True, False] if inner.get("type") == "boolean" else inner.get("enum")
    choices = [(json.dumps(o), o if isinstance(o, str) else json.dumps(o)) for o in options or []]

    initial = "" if blank else json.dumps(proposed)
    if choices and (blank or initial in dict(choices)):
        widget = Widget.CHOICE
        choices = [("", "(not set)")] * (blank or nullable) + choices
    elif inner.get("type") == "string" and (blank or _is_typeable(proposed)):
        initial = "" if blank else proposed
        long = len(initial) > _ONE_LINE or "\n" in initial or "\r" in initial
        widget = Widget.TEXT if long else Widget.LINE
    elif inner.get("type") in ("integer", "number"):
        widget = Widget.NUMBER
    else:
        widget = Widget.JSON
        readable = "" if blank else json.dumps(proposed, indent=2, ensure_ascii=False)
        initial = readable if _is_typeable(readable) else json.dumps(proposed, indent=2)
    return Field(
        name=name,
        input_name=input_name,
        widget=widget,
        proposed=proposed,
        initial=initial,
        help=str(outer.get("description") or ""),
        nullable=nullable,
        choices=choices,
    )


def _resolved(root: Json, schema: Json) -> dict[str, Json]:
    if not isinstance(schema, dict):
        return {}
    name = str(schema.get("$ref", "")).removeprefix("#/$defs/")
    return {**root.get("$defs", {}).get(name, {}), **schema}


def _is_typeable(value: Json) -> bool:
    return isinstance(value, str) and not _UNTYPEABLE.search(value)


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _number(typed: str) -> int | float:
    if re.fullmatch(r"[+-]?[0-9]{1,30}", typed):
        return int(typed)
    if re.fullmatch(r"[+-]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][+-]?[0-9]+)?", typed):
        return float(typed)
    if re.fullmatch(r"[+-]?[0-9.]*,[0-9.,]*", typed):
        raise Invalid("A comma can mean thousands or decimals. Write 1000 or 1.5, without one.")
    raise Invalid("This must be a number, such as 12 or 12.5.")
