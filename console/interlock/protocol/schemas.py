"""Checks what a person typed against a tool's or a question's JSON Schema."""

import difflib
import functools
import itertools
import json
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.exceptions import SchemaError, ValidationError, best_match
from jsonschema.validators import validator_for
from pydantic import AnyUrl, TypeAdapter
from referencing import Registry
from referencing.exceptions import Unresolvable

from interlock.protocol import facts, values
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json

# A schema may refer to itself.
_LONGEST_REFERENCE = 10
_FORMATS = FormatChecker()
_PYDANTIC_FORMATS: dict[str, tuple[type, str]] = {
    "date": (date, "a date, such as 2030-12-31"),
    "date-time": (datetime, "a date and time, such as 2030-12-31T09:30:00Z"),
    "time": (time, "a time, such as 09:30"),
    "duration": (timedelta, "a duration, such as PT1H30M"),
    "decimal": (Decimal, "a number, such as 12.50"),
    "uri": (AnyUrl, "an address, such as https://example.com"),
}
_READ_AS: dict[str, TypeAdapter[object]] = {
    "decimal": TypeAdapter(Decimal),
    "integer": TypeAdapter(int),
    "number": TypeAdapter(float),
    "boolean": TypeAdapter(bool),
}
_RULE_WORDS = {
    "minimum": "be {} or more",
    "maximum": "be {} or less",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "minLength": "have at least {} characters",
    "maxLength": "have at most {} characters",
    "pattern": "match the pattern {}",
}
_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    dict: "object",
}


# What Interlock reads in a schema of any draft. An old draft lets some of these hold anything.
_READABLE = Draft202012Validator(
    {
        "properties": {
            "type": {"type": ["string", "array"], "items": {"type": "string"}},
            "items": {"$ref": "#"},
            "additionalProperties": {"$ref": "#"},
            **{
                keyword: {"type": "object", "additionalProperties": {"$ref": "#"}}
                for keyword in ("properties", "$defs", "definitions")
            },
            **{
                keyword: {"type": "array", "items": {"$ref": "#"}}
                for keyword in ("anyOf", "oneOf", "allOf", "prefixItems")
            },
        }
    }
)


def _reads_as(kind: type) -> Callable[[object], bool]:
    adapter: TypeAdapter[object] = TypeAdapter(kind)
    return lambda value: not isinstance(value, str) or adapter.validate_python(value) is not None


# Checked by the library that the tool itself will read them with.
for _format, (_kind, _) in _PYDANTIC_FORMATS.items():
    _FORMATS.checks(_format, raises=ValueError)(_reads_as(_kind))


def inferred(args: dict[str, Json]) -> Json:
    """Stands in for a tool's unknown schema: the proposed keys, with the proposed types."""
    return {
        "type": "object",
        "properties": {
            name: {} if value is None else {"type": _JSON_TYPES[type(value)]}
            for name, value in args.items()
        },
    }


def may_be_inferred(schema: Json) -> bool:
    """It says no more than `inferred` does. A mask may since have changed an argument's type."""
    parts = schema.get("properties", {})
    is_plain = schema == {"type": "object", "properties": parts}
    return is_plain and all(
        isinstance(each, dict) and {*each} <= {"type"} for each in parts.values()
    )


def check_edit(schema: Json, proposed: dict[str, Json], edited: dict[str, Json]) -> None:
    """A missing or misspelt argument would fall to the tool's default unseen, so both are
    refused even where the schema allows them."""
    known = schema.get("properties", {})
    found = {
        f"args.{name}": "Give a value: an edit cannot leave out what was proposed."
        for name in proposed
        if name in known and name not in edited
    }
    found |= problems(closed(schema), edited, "args")
    if found:
        raise Invalid.at(found)


def check_answer(schema: Json, value: Json) -> None:
    if found := problems(schema, value, "value"):
        raise Invalid.at(found)


def coerced(schema: Json, value: Json, root: Json = None, depth: int = 0) -> Json:
    """The value as a tool with this schema would read it: "20" as 20, and defaults filled in."""
    if not isinstance(schema, dict) or depth > _LONGEST_REFERENCE:
        return value
    root = root or schema
    named = root.get("$defs", {}).get(str(schema.get("$ref", "")).removeprefix("#/$defs/"))
    schema = named | schema if isinstance(named, dict) else schema
    branches = [part for part in schema.get("anyOf", ()) if part != {"type": "null"}]
    if len(branches) == 1:
        return coerced(branches[0], value, root, depth + 1)
    if isinstance(value, dict):
        known = {k: v for k, v in schema.get("properties", {}).items() if isinstance(v, dict)}
        filled = _defaults(schema) | value
        return {key: coerced(known.get(key), item, root) for key, item in filled.items()}
    if isinstance(value, list):
        return [coerced(schema.get("items"), item, root) for item in value]
    kind = _READ_AS.get(str(schema.get("format"))) or _READ_AS.get(str(schema.get("type")))
    try:
        return value if kind is None else facts.of(kind.validate_python(value))
    except ValueError:
        return value


def as_declared(schema: Json, value: Json, root: Json = None) -> Json:
    """For a tool that gets its arguments unchecked. Its code or its server may read "20" as 20, or
    may not, so a value of another type than the schema declares is unreadable."""
    if not isinstance(schema, dict) or value is None:
        return value
    root = root or schema
    branches = _branches(schema, root)
    fitting = [branch for branch in branches if _has_type(branch, value)]
    if not fitting:
        mark = facts.unreadable("a value of another type than the tool declares")
        return value | mark if isinstance(value, dict) else mark
    if len(fitting) > 1 or not isinstance(value, dict | list):
        return coerced(fitting[0], value, root) if fitting[0].get("format") == "decimal" else value
    [schema] = fitting
    if isinstance(value, list):
        first = schema.get("prefixItems", [])
        parts = itertools.chain(first, itertools.repeat(schema.get("items")))
        return [as_declared(part, item, root) for part, item in zip(parts, value, strict=False)]
    known, others = schema.get("properties", {}), schema.get("additionalProperties")
    return {
        key: as_declared(known.get(key, others), item, root)
        for key, item in (_defaults(schema) | value).items()
    }


def from_text(schema: Json, value: Json, root: Json = None) -> Json:
    """Front ends send each edited field as text. Where the schema takes no text, it is read as
    JSON: "20" as 20, and "[1, 2]" as a list. What does not fit then is left for the check."""
    root = root or schema
    branches = _branches(schema, root)
    if isinstance(value, str) and not any(_has_type(branch, value) for branch in branches):
        try:
            read = values.parse(value)
        except Invalid:
            return value
        if not any(_has_type(branch, read) for branch in branches):
            return value
        is_whole = isinstance(read, float) and not any(_has_type(each, 0.5) for each in branches)
        value = int(read) if is_whole else read
    fitting = [branch for branch in branches if _has_type(branch, value)]
    if len(fitting) != 1:
        return value
    if isinstance(value, list):
        first = fitting[0].get("prefixItems", [])
        parts = itertools.chain(first, itertools.repeat(fitting[0].get("items")))
        return [from_text(part, item, root) for part, item in zip(parts, value, strict=False)]
    if isinstance(value, dict):
        known, others = fitting[0].get("properties", {}), fitting[0].get("additionalProperties")
        return {key: from_text(known.get(key, others), item, root) for key, item in value.items()}
    return value


def _branches(schema: Json, root: Json, depth: int = 0) -> list[Json]:
    """The schemas of which a value must fit one, with references followed."""
    if not isinstance(schema, dict) or depth > _LONGEST_REFERENCE:
        return [{}]
    if found := re.fullmatch(r"#/(\$defs|definitions)/(.+)", str(schema.get("$ref"))):
        return _branches(root.get(found[1], {}).get(found[2]), root, depth + 1)
    parts = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    if "type" in schema or "properties" in schema or not parts:
        return [schema]
    shared = {"format": schema["format"]} if "format" in schema else {}
    return [shared | branch for part in parts for branch in _branches(part, root, depth + 1)]


def _has_type(schema: Json, value: Json) -> bool:
    declared = schema.get("type", [])
    names = [declared] if isinstance(declared, str) else declared
    checker = Draft202012Validator.TYPE_CHECKER
    return not names or any(
        name not in _TYPE_WORDS or checker.is_type(value, name) for name in names
    )


def _defaults(schema: Json) -> dict[str, Json]:
    parts = schema.get("properties", {}).items()
    return {
        key: part["default"] for key, part in parts if isinstance(part, dict) and "default" in part
    }


def closed(schema: Json) -> Json:
    """The schema, refusing unknown keys wherever it lists properties and is silent on others."""
    if not isinstance(schema, dict):
        return schema
    made = dict(schema)
    for keyword in ("properties", "$defs", "definitions"):
        if isinstance(schema.get(keyword), dict):
            made[keyword] = {name: closed(part) for name, part in schema[keyword].items()}
    for keyword in ("anyOf", "oneOf", "prefixItems"):
        if isinstance(schema.get(keyword), list):
            made[keyword] = [closed(part) for part in schema[keyword]]
    for keyword in ("items", "additionalProperties"):
        if keyword in schema:
            made[keyword] = closed(schema[keyword])
    if "properties" in schema and "allOf" not in schema:
        made.setdefault("additionalProperties", False)
    return made


@functools.lru_cache(maxsize=64)
def _check_schema(text: str) -> None:
    """This takes far longer than checking a value, and a tool's calls all have the same schema."""
    schema = json.loads(text)
    validator_for(schema, default=Draft202012Validator).check_schema(schema)


@functools.lru_cache(maxsize=64)
def _is_readable(text: str) -> bool:
    schema = json.loads(text)
    kind = validator_for(schema, default=Draft202012Validator)
    # Without formats, since a pattern may be of a dialect that Python lacks, as \p{L} is.
    return kind(kind.META_SCHEMA).is_valid(schema) and _READABLE.is_valid(schema)


def is_schema(schema: Json) -> bool:
    if not (isinstance(schema, dict) and isinstance(schema.get("$schema", ""), str)):
        return False
    try:
        return _is_readable(json.dumps(schema))
    except RecursionError:
        return False


def problems(schema: Json, value: Json, root: str) -> dict[str, str]:
    kind = validator_for(schema, default=Draft202012Validator)
    try:
        _check_schema(json.dumps(schema))
        # The empty registry keeps jsonschema from fetching a remote $ref.
        validator = kind(schema, registry=Registry(), format_checker=_FORMATS)
        errors = list(validator.iter_errors(value))
    except (SchemaError, Unresolvable, RecursionError, OverflowError, re.error):
        return {root: "This cannot be checked, because the agent's schema for it is broken."}
    found: dict[str, str] = {}
    for error in errors:
        found |= _explain(best_match([error]), root)
    return found


def _explain(error: ValidationError, root: str) -> dict[str, str]:
    place = ".".join([root, *map(str, error.absolute_path)])
    rule: Json = error.validator_value
    instance: Json = error.instance
    schema: Json = error.schema
    if error.validator == "required":
        return {f"{place}.{name}": "This is required." for name in rule if name not in instance}
    if error.validator == "additionalProperties" and "patternProperties" not in schema:
        known = list(schema.get("properties", {}))
        return {f"{place}.{name}": _unknown(name, known) for name in instance if name not in known}
    if error.validator == "type":
        names = [rule] if isinstance(rule, str) else rule
        return {place: f"This must be {' or '.join(_TYPE_WORDS[name] for name in names)}."}
    if error.validator == "anyOf" and all(c.validator == "type" for c in error.context):
        kinds = [_TYPE_WORDS.get(str(c.validator_value), "another type") for c in error.context]
        return {place: f"This must be {' or '.join(kinds)}."}
    if error.validator == "format" and rule in _PYDANTIC_FORMATS:
        return {place: f"This must be {_PYDANTIC_FORMATS[rule][1]}."}
    if words := _RULE_WORDS.get(str(error.validator)):
        return {place: f"This must {words.format(rule)}."}
    message = error.message
    return {place: f"{message[:150]} … {message[-100:]}." if len(message) > 300 else f"{message}."}


def _unknown(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return "There is no such field." + (f" Did you mean {close[0]!r}?" if close else "")
