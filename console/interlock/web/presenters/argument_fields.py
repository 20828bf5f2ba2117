"""Typed fields from a JSON Schema: for a tool's arguments, or for the answer to a question."""

import dataclasses
import json
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum

from interlock.protocol import values
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json

# A browser changes or drops these, or lets them reorder a field, so their text is edited as JSON.
_UNTYPEABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_ONE_LINE = 70
_LEFT_OUT = object()
_ANSWER = "answer"
# A schema may hold itself.
_DEEPEST = 4
_ITEM_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
}


class Widget(StrEnum):
    LINE = "line"
    TEXT = "text"
    NUMBER = "number"
    CHOICE = "choice"
    DATE = "date"
    # One item on each line.
    LIST = "list"
    JSON = "json"


@dataclass(frozen=True, kw_only=True)
class Field:
    path: tuple[str, ...]
    input_name: str = ""
    # The path that a refusal names it by.
    place: str = ""
    label: str = ""
    optional: bool = False
    widget: Widget
    proposed: Json
    initial: str
    help: str
    nullable: bool
    choices: list[tuple[str, str]] = field(default_factory=list)

    # For a list: whether its items are numbers.
    numeric: bool = False

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def key(self) -> str:
        """Names it in every version of a review. `input_name` is only its place in one form."""
        return _short_digest(list(self.path))

    @property
    def origin(self) -> str:
        """What a form sends beside this field, for `carried_over` to tell if it was touched."""
        return f"{self.key} {_short_digest(_unix_lines(self.initial))}"

    def is_touched_in(self, posted: Mapping[str, str]) -> bool:
        return _unix_lines(posted.get(self.input_name, self.initial)) != _unix_lines(self.initial)

    def read(self, typed: str) -> Json:
        typed = _unix_lines(typed)
        # An untouched field keeps its exact value, whatever the browser did to its line ends.
        if typed == _unix_lines(self.initial):
            return self.proposed
        if self.widget in (Widget.LINE, Widget.TEXT):
            if not typed and self.nullable:
                return None
            return _with_line_ends(typed, self.initial)
        if self.widget == Widget.LIST:
            items = [line.strip() for line in typed.split("\n") if line.strip()]
            return [_number(item) for item in items] if self.numeric else items
        if not typed.strip():
            return None if self.nullable else _LEFT_OUT
        if self.widget == Widget.DATE:
            return typed.strip()
        if self.widget == Widget.NUMBER:
            return _number(typed.strip())
        return values.parse(typed)


def fields(schema: Json, proposed: dict[str, Json], masked: Sequence[str] = ()) -> list[Field]:
    """A proposed argument that the tool does not have gets no field, and an edit drops it."""
    found = _fields(schema, schema, proposed, (), masked)
    return [
        dataclasses.replace(each, input_name=f"arg-{n}", place=f"args.{each.name}")
        for n, each in enumerate(found)
    ]


def carried_over(form: list[Field], posted: Mapping[str, str]) -> dict[str, str]:
    """A draft from any version of a review, moved onto `form`. Untouched fields are left out."""
    names = {each.key: each.input_name for each in form}
    kept, touched = dict(posted), {}
    for name, typed in posted.items():
        if origin := posted.get(f"origin-{name}"):
            key, _, initial = origin.partition(" ")
            del kept[name]
            if key in names and _short_digest(_unix_lines(typed)) != initial:
                touched[names[key]] = typed
    return kept | touched


def _short_digest(value: Json) -> str:
    return values.digest(value)[:16]


def for_answer(schema: Json, root: str) -> list[Field]:
    """An object gets a field for each property, and anything else one field."""
    whole: Json = {"properties": {_ANSWER: schema}, "required": [_ANSWER]}
    found = []
    for n, each in enumerate(_fields(schema, whole, _defaults(schema, whole), (), ())):
        part, is_required = whole, True
        for name in each.path:
            is_required = name in part.get("required", ())
            part = _resolved(schema, part["properties"].get(name))
        names = [name.replace("_", " ").capitalize() for name in each.path[1:]]
        found.append(
            dataclasses.replace(
                each,
                input_name=f"answer-{n}",
                place=".".join([root, *each.path[1:]]),
                label=" / ".join([*names[:-1], _title(part, names[-1])])
                if names
                else "Your answer",
                optional=not is_required,
                proposed=None if is_required and each.nullable else each.proposed,
            )
        )
    return found


def _title(schema: Json, fallback: str) -> str:
    """An enum's title is the name of its class."""
    return fallback if "enum" in schema else str(schema.get("title") or fallback)


def _defaults(root: Json, schema: Json, depth: int = 0) -> dict[str, Json]:
    """In the schema's order, and with an object where one is required, so that it gets fields."""
    found: dict[str, Json] = {}
    for name, given in schema.get("properties", {}).items():
        part = _resolved(root, given)
        found[name] = _LEFT_OUT
        if part.get("properties") and name in schema.get("required", ()) and depth < _DEEPEST:
            found[name] = _defaults(root, part, depth + 1)
        elif "default" in part and not isinstance(part["default"], dict):
            found[name] = part["default"]
    return found


def read_answer(form: list[Field], posted: Mapping[str, str], root: str) -> Json:
    found = read(form, posted)
    if _ANSWER not in found:
        raise Invalid.at({root: "Give an answer."})
    return found[_ANSWER]


def _fields(
    root: Json,
    schema: Json,
    proposed: dict[str, Json],
    above: tuple[str, ...],
    masked: Sequence[str],
) -> Iterator[Field]:
    known = schema.get("properties", {})
    takes_any = "properties" not in schema or schema.get("additionalProperties", False) is not False
    for name in proposed | known:
        path, value = (*above, name), proposed.get(name, _LEFT_OUT)
        if not (name in known or takes_any) or ".".join(path) in masked:
            continue
        outer = _resolved(root, known.get(name))
        branches = [_resolved(root, part) for part in outer.get("anyOf", [outer])]
        filled = [part for part in branches if part.get("type") != "null"]
        inner = filled[0] if len(filled) == 1 else {}
        if isinstance(value, dict) and inner.get("properties"):
            yield from _fields(root, inner, value, path, masked)
        else:
            help = str(outer.get("description") or "")
            yield _field(path, inner, value, help, nullable=len(filled) < len(branches))


def read(form: list[Field], posted: Mapping[str, str]) -> dict[str, Json]:
    args: dict[str, Json] = {}
    problems = {}
    for each in form:
        holder = args
        for name in each.path[:-1]:
            holder = holder.setdefault(name, {})
        try:
            value = each.read(posted.get(each.input_name, each.initial))
        except Invalid as error:
            problems[each.place] = error.message
        else:
            holder.update({} if value is _LEFT_OUT else {each.path[-1]: value})
    if problems:
        raise Invalid.at(problems)
    return args


def _field(path: tuple[str, ...], inner: Json, proposed: Json, help: str, nullable: bool) -> Field:
    blank = proposed is _LEFT_OUT or proposed is None
    options = [True, False] if inner.get("type") == "boolean" else inner.get("enum")
    choices = [(json.dumps(o), o if isinstance(o, str) else json.dumps(o)) for o in options or []]

    if all(isinstance(each, dict) and "const" in each for each in inner.get("oneOf", ())):
        titled = [(each["const"], each.get("title")) for each in inner.get("oneOf", ())]
        choices += [(json.dumps(value), str(title or value)) for value, title in titled]
    items = inner.get("items") if inner.get("type") == "array" else None
    item_type = str(items.get("type")) if isinstance(items, dict) else ""

    if isinstance(items, dict) and items.get("enum"):
        help = f"{help} Choose from: {', '.join(map(str, items['enum']))}.".strip()
    initial = "" if blank else json.dumps(proposed)
    if choices and (blank or initial in dict(choices)):
        widget = Widget.CHOICE
        choices = [("", "(not set)")] * (blank or nullable) + choices
    elif inner.get("format") == "date" and (blank or _is_date(proposed)):
        widget, initial = Widget.DATE, "" if blank else proposed
    elif item_type in _ITEM_TYPES and (blank or _fits_on_lines(proposed, _ITEM_TYPES[item_type])):
        widget, initial = Widget.LIST, "" if blank else "\n".join(map(str, proposed))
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
        path=path,
        numeric=item_type != "string",
        widget=widget,
        proposed=proposed,
        initial=initial,
        help=help,
        nullable=nullable,
        choices=choices,
    )


def _resolved(root: Json, schema: Json) -> dict[str, Json]:
    if not isinstance(schema, dict):
        return {}
    name = str(schema.get("$ref", "")).removeprefix("#/$defs/")
    named = root.get("$defs", {}).get(name)
    return named | schema if isinstance(named, dict) else schema


def _is_typeable(value: Json) -> bool:
    return isinstance(value, str) and not _UNTYPEABLE.search(value)


def _is_date(value: Json) -> bool:
    """A date field shows nothing for a value that it cannot read, which would then be lost."""
    try:
        return bool(date.fromisoformat(value).isoformat() == value)
    except (TypeError, ValueError):
        return False


def _fits_on_lines(items: Json, types: tuple[type, ...]) -> bool:
    lines = (
        [str(item) for item in items if type(item) in types] if isinstance(items, list) else None
    )
    return (
        lines is not None
        and len(lines) == len(items)
        and all(
            line and _is_typeable(line) and [line] == line.strip().splitlines() for line in lines
        )
    )


def _with_line_ends(typed: str, original: str) -> str:
    """A line that is kept keeps its own end, and a new one gets the commonest."""
    parts = re.split(r"(\r\n|\r|\n)", original)
    lines = list(zip(parts[::2], parts[1::2], strict=False))
    ends = dict(lines)
    usual = statistics.mode([end for _, end in lines] or ["\n"])
    *full, last = typed.split("\n")
    return "".join(line + ends.get(line, usual) for line in full) + last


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
