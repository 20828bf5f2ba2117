"""Parses `interlock.toml`."""

import re
import tomllib
from typing import Any

from interlock.policy import destinations, prices, rules, tables, upstreams
from interlock.policy.model import Policy
from interlock.policy.tables import Place, Settings
from interlock.protocol.errors import SetupError
from interlock.protocol.prices import exact
from interlock.protocol.states import EffectKind

_KEYS = ("tools", "budgets", "agents", "prices", "rules", "notify", "mcp", "ignore_auth")
_MOST_RUNS = 100_000


def parse(text: str, source: str) -> Policy:
    try:
        document = tables.table(tomllib.loads(text), (), _KEYS)
        tools = tables.table(document.get("tools", {}), ("tools",))
        agents = tables.table(document.get("agents", {}), ("agents",))
        switches = {"ignore_auth": document.get("ignore_auth", False)}
        policy = Policy(
            tools={name: tables.settings(tools[name], ("tools", name), _TOOL) for name in tools},
            budgets=tables.settings(document.get("budgets", {}), ("budgets",), _BUDGETS),
            agent_budgets={name: _agent(agents[name], ("agents", name)) for name in agents},
            agent_limits={name: _limits(agents[name], ("agents", name)) for name in agents},
            prices=prices.read(document.get("prices", {})),
            rules=rules.read(document.get("rules", [])),
            destinations=destinations.read(document.get("notify", [])),
            upstreams=upstreams.read(document.get("mcp", {})),
            **tables.settings(switches, (), {"ignore_auth": tables.switch}),
        )
        _require_prices(policy)
        return policy
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{source} is not valid TOML: {error}.") from None
    except tables.Mistake as mistake:
        raise SetupError(f"{source}, {mistake.words(text)}") from None


def _require_prices(policy: Policy) -> None:
    places: dict[Place, Settings] = {("budgets",): policy.budgets}
    places |= {("agents", name, "budgets"): each for name, each in policy.agent_budgets.items()}
    for place, budgets in places.items():
        if "cost" in budgets and not policy.prices.models:
            problem = "A cost budget needs [prices], with a price for each model that it covers."
            raise tables.Mistake((*place, "cost"), problem)


def _agent(value: Any, place: Place) -> Settings:
    budgets = tables.table(value, place, ("budgets", *_LIMITS)).get("budgets", {})
    return tables.settings(budgets, (*place, "budgets"), _BUDGETS)


def _limits(agent: Settings, place: Place) -> Settings:
    return tables.settings({key: agent[key] for key in _LIMITS if key in agent}, place, _LIMITS)


def _max_runs(given: Any) -> int:
    if not 1 <= tables.count(given) <= _MOST_RUNS:
        raise ValueError(f"Write a number from 1 to {_MOST_RUNS}. For no runs, stop the agent.")
    return int(given)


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
    "preview": _function,
}
_LIMITS: tables.Readers = {
    "max_runs": _max_runs,
    "max_pending": tables.count,
    "collect_within": tables.wait,
}
_BUDGETS: tables.Readers = {
    "tool_calls": tables.count,
    "model_calls": tables.count,
    "tokens": tables.count,
    "active_time": tables.duration,
    "cost": lambda given: exact(prices.amount(given)),
}
