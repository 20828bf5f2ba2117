"""Parses `interlock.toml`. A mistake is reported with its place and a suggestion."""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from interlock.policy.model import Policy, Settings
from interlock.protocol import durations
from interlock.protocol.errors import SetupError
from interlock.protocol.states import EffectKind

Place: TypeAlias = tuple[str, ...]

# Ignoring it would leave people trusting a protection that is not there.
_UNSUPPORTED = ("rules",)


class _Mistake(Exception):
    def __init__(self, place: Place, problem: str) -> None:
        self.place, self.problem = place, problem


def parse(text: str, source: str) -> Policy:
    try:
        document = _table(tomllib.loads(text), (), ("tools", "budgets", "agents", "ignore_auth"))
        if not isinstance(ignore_auth := document.get("ignore_auth", False), bool):
            raise _Mistake(("ignore_auth",), "Write true or false, without quotes.")
        tools = _table(document.get("tools", {}), ("tools",))
        agents = _table(document.get("agents", {}), ("agents",))
        return Policy(
            tools={name: _settings(tools[name], ("tools", name), _TOOL) for name in tools},
            budgets=_settings(document.get("budgets", {}), ("budgets",), _BUDGETS),
            agent_budgets={name: _agent(agents[name], ("agents", name)) for name in agents},
            ignore_auth=ignore_auth,
        )
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{source} is not valid TOML: {error}.") from None
    except _Mistake as mistake:
        where = f"{source}, line {_line_of(text, mistake.place)}"
        raise SetupError(f"{where}: {'.'.join(mistake.place)}: {mistake.problem}") from None


def suggestion(word: object, known: Iterable[str]) -> str:
    choices = list(known)
    close = difflib.get_close_matches(str(word).lower(), choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


def _agent(value: Any, place: Place) -> Settings:
    budgets = _table(value, place, ("budgets",)).get("budgets", {})
    return _settings(budgets, (*place, "budgets"), _BUDGETS)


def _table(value: Any, place: Place, keys: Iterable[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _Mistake(place, f"This must be a table. Write [{'.'.join(place)}] above its keys.")
    for key in value if keys is not None else ():
        if key in _UNSUPPORTED:
            raise _Mistake((*place, key), "This version of Interlock cannot enforce it. Remove it.")
        if keys is not None and key not in keys:
            raise _Mistake((*place, key), f"There is no such key. {suggestion(key, keys)}")
    return value


def _settings(value: Any, place: Place, readers: dict[str, Callable[[Any], Any]]) -> Settings:
    settings = {}
    for key, given in _table(value, place, readers).items():
        try:
            settings[key] = readers[key](given)
        except ValueError as error:
            raise _Mistake((*place, key), str(error)) from None
    return settings


def _kind(given: Any) -> EffectKind:
    if given not in EffectKind.declarable():
        raise ValueError(f"{given!r} is no effect. {suggestion(given, EffectKind.declarable())}")
    return EffectKind(given)


def _duration(given: Any) -> float:
    if isinstance(given, int | float) and not isinstance(given, bool):
        raise ValueError(f'{given} has no unit. Write it like "{abs(given)}s" or "{abs(given)}m".')
    return durations.seconds(given)


def _count(given: Any) -> int:
    if type(given) is not int or given < 0:
        raise ValueError(f"{given!r} is not a count. Write a whole number, without quotes.")
    return given


def _names(given: Any) -> list[str]:
    if not (isinstance(given, list) and all(isinstance(name, str) and name for name in given)):
        raise ValueError('Write a list of argument names, such as ["card_number"].')
    return given


def _function(given: Any) -> str:
    if not (isinstance(given, str) and re.fullmatch(r".+:\w+", given)):
        raise ValueError('Write it as "./file.py:function" or "package.module:function".')
    return given


_TOOL: dict[str, Callable[[Any], Any]] = {
    "effect": _kind,
    "timeout": _duration,
    "mask": _names,
    "reconcile": _function,
    "compensate": _function,
}
_BUDGETS: dict[str, Callable[[Any], Any]] = {
    "tool_calls": _count,
    "model_calls": _count,
    "tokens": _count,
    "active_time": _duration,
}


def _line_of(text: str, place: Place) -> int:
    """tomllib keeps no positions. This is the line with which the place comes to exist."""
    lines = text.split("\n")
    for number in range(1, len(lines)):
        try:
            found: Any = tomllib.loads("\n".join([*lines[:number], ""]))
            for key in place:
                found = found[key]
        except (tomllib.TOMLDecodeError, KeyError, TypeError):
            continue
        return number
    return len(lines)
