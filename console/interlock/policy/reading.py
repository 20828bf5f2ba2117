"""Parses `interlock.toml`."""

import re
import tomllib
from typing import Any

from interlock.policy import destinations, rules, tables
from interlock.policy.model import Policy
from interlock.policy.tables import Place, Settings
from interlock.protocol.errors import SetupError
from interlock.protocol.states import EffectKind

_KEYS = ("tools", "budgets", "agents", "rules", "notify", "ignore_auth")


def parse(text: str, source: str) -> Policy:
    try:
        document = tables.table(tomllib.loads(text), (), _KEYS)
        tools = tables.table(document.get("tools", {}), ("tools",))
        agents = tables.table(document.get("agents", {}), ("agents",))
        switches = {"ignore_auth": document.get("ignore_auth", False)}
        return Policy(
            tools={name: tables.settings(tools[name], ("tools", name), _TOOL) for name in tools},
            budgets=tables.settings(document.get("budgets", {}), ("budgets",), _BUDGETS),
            agent_budgets={name: _agent(agents[name], ("agents", name)) for name in agents},
            rules=rules.read(document.get("rules", [])),
            destinations=destinations.read(document.get("notify", [])),
            **tables.settings(switches, (), {"ignore_auth": tables.switch}),
        )
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{source} is not valid TOML: {error}.") from None
    except tables.Mistake as mistake:
        raise SetupError(f"{source}, {mistake.words(text)}") from None


def _agent(value: Any, place: Place) -> Settings:
    budgets = tables.table(value, place, ("budgets",)).get("budgets", {})
    return tables.settings(budgets, (*place, "budgets"), _BUDGETS)


def _kind(given: Any) -> EffectKind:
    if given not in (kinds := EffectKind.declarable()):
        raise ValueError(f"{given!r} is no effect. {tables.suggestion(given, kinds)}")
    return EffectKind(given)


def _names(given: Any) -> list[str]:
    if not (isinstance(given, list) and all(isinstance(name, str) for name in given)):
        raise ValueError('Write a list of argument names, such as ["card_number"].')
    return [tables.words(name) for name in given]


def _function(given: Any) -> str:
    if not (isinstance(given, str) and re.fullmatch(r".+:\w+", given)):
        raise ValueError('Write it as "./file.py:function" or "package.module:function".')
    return given


_TOOL: tables.Readers = {
    "effect": _kind,
    "timeout": tables.duration,
    "mask": _names,
    "reconcile": _function,
    "compensate": _function,
}
_BUDGETS: tables.Readers = {
    "tool_calls": tables.count,
    "model_calls": tables.count,
    "tokens": tables.count,
    "active_time": tables.duration,
}
