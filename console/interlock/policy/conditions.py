"""A rule's `when`, in CEL."""

import functools
import re
import threading
from dataclasses import dataclass

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from interlock.protocol.facts import UNREADABLE, leaves, obstacle
from interlock.protocol.values import Json

_TEXTS = cel.Type.List(cel.Type.STRING)
_VARIABLES = {
    "args": cel.Type.Map(cel.Type.STRING, cel.Type.DYN),
    "tool": cel.Type.STRING,
    "agent": cel.Type.STRING,
    # With dots in their names, a misspelt one does not compile.
    "requester": cel.Type.STRING,
    "requester.name": cel.Type.STRING,
    "requester.roles": _TEXTS,
    "requester.groups": _TEXTS,
}
# A use of `args`, with the name of the argument if it reads just one.
_ARGS = re.compile(r"""\bargs\b(?:\.([A-Za-z_]\w*)\b(?!\s*\()|\[["'](\w+)["']\])?""")
_NUMBER = re.compile(r"0x[0-9a-f]+|\d*\.?\d+(?:e[+-]?\d+)?", re.IGNORECASE)
# The type checker's complaint, with the line and the column of the operator.
_MIXED_COMPARISON = re.compile(
    r"<input>:(\d+):(\d+): found no matching overload for '_([<>]=?|[=!]=)_' "
    r"applied to '\((?:u?int|double), (?:u?int|double)\)'"
)
# The library does not say that an expression may be shared between threads.
_lock = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Facts:
    args: dict[str, Json]
    tool: str
    agent: str
    requester: str
    roles: list[str]
    groups: list[str]


class Unanswerable(Exception):
    pass


def checked(source: object) -> str:
    if not isinstance(source, str):
        raise ValueError('Write a condition in quotes, such as "args.amount > 100".')
    try:
        kind = _compiled(source).return_type()
    except RuntimeError as error:
        problem = f"It does not compile: {_without_codes(str(error))}"
        names = f"\nThe names are: {', '.join(_VARIABLES)}."
        raise ValueError(
            problem + names * bool(re.search("undeclared|field|select operation", problem))
        ) from None
    if kind not in (cel.Type.BOOL, cel.Type.DYN):
        raise ValueError(f"It gives a {kind.name().lower()}, and must give true or false.")
    return source


def holds(source: str, facts: Facts) -> bool:
    data = {
        "args": _arguments_read(source, facts.args),
        "tool": facts.tool,
        "agent": facts.agent,
        "requester": facts.requester,
        "requester.name": facts.requester,
        "requester.roles": facts.roles,
        "requester.groups": facts.groups,
    }
    for name, value in data.items():
        if name != "args" and name in source and (found := obstacle(value)):
            raise Unanswerable(f"{name} holds {found}, which a condition cannot read")
    if _would_round(source, data["args"]):
        raise Unanswerable("it would round a large whole number to compare it with a decimal one")
    try:
        with _lock:
            result = _compiled(source).eval(data=data)
            kind, value = result.type(), result.value()
    except Exception as error:
        raise Unanswerable(_without_codes(str(error))) from None
    # CEL returns its errors as values.
    if kind == cel.Type.ERROR:
        raise Unanswerable(_without_codes(str(value)))
    if kind != cel.Type.BOOL:
        raise Unanswerable(f"it gives a {kind.name().lower()}, and not true or false")
    return bool(value)


def _arguments_read(source: str, args: dict[str, Json]) -> dict[str, Json]:
    """Only those that the condition may read, so that a flaw in another cannot soften a denial."""
    names = {dotted or quoted for dotted, quoted in _ARGS.findall(source)}
    if names and UNREADABLE in args:
        raise Unanswerable(f"args holds {obstacle(args)}, which a condition cannot read")
    read = {name: value for name, value in args.items() if name in names or "" in names}
    for name, value in read.items():
        if found := obstacle([name, value]):
            place = f"args.{name}" if name in names else "args"
            raise Unanswerable(f"{place} holds {found}, which a condition cannot read")
    return read


def _would_round(source: str, args: Json) -> bool:
    """CEL compares a whole number with a decimal one as two floats, which is inexact past 2^53."""
    found = [*leaves(args), *map(_number, _NUMBER.findall(source))]
    floats = {abs(each) for each in found if isinstance(each, float)}
    wholes = {abs(each) for each in found if isinstance(each, int) and abs(each) < 2**64}
    return any(float(whole) != whole and float(whole) in floats for whole in wholes)


def _number(literal: str) -> int | float:
    if literal.lower().startswith("0x"):
        return int(literal, 16)
    return int(literal) if literal.isdigit() else float(literal)


def arguments_in(source: str) -> set[str]:
    return set(re.findall(r"(?<![\w.\"'])args\.([A-Za-z_]\w*)\b(?!\()", source))


def presence_tests_in(source: str) -> set[str]:
    return set(re.findall(r"\bhas\(\s*args\.(\w+)\s*\)", source))


@functools.cache
def _compiled(source: str) -> cel.Expression:
    environment = cel.NewEnv(variables=_VARIABLES, extensions=[ext_strings.ExtStrings()])
    try:
        return environment.compile(source)
    except RuntimeError as error:
        if loosened := _with_untyped_number(source, str(error)):
            return _compiled(loosened)
        raise


def _with_untyped_number(source: str, complaint: str) -> str | None:
    """CEL compares an int with a double, but this library's type checker has no setting to let it.
    So the number beside such an operator is put in `dyn()`, which the checker takes as any type."""
    found = _MIXED_COMPARISON.search(complaint)
    if found is None:
        return None
    line, column, operator = int(found[1]), int(found[2]), found[3]
    start = sum(len(text) + 1 for text in source.split("\n")[: line - 1]) + column - 1
    if not source.startswith(operator, start):
        return None
    number = rf"(?<![\w.])((?:{_NUMBER.pattern})u?)"
    after = re.compile(rf"\s*(-?{number})", re.IGNORECASE).match(source, start + len(operator))
    beside = after or re.search(rf"(-?{number})\s*\Z", source[:start], re.IGNORECASE)
    if beside is None:
        return None
    return f"{source[: beside.start(2)]}dyn({beside[2]}){source[beside.end(2) :]}"


def _without_codes(message: str) -> str:
    return re.sub(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$| \(in container ''\)", "", message)
