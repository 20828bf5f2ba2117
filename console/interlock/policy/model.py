from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from interlock.policy.tables import Settings
from interlock.protocol import durations, masks
from interlock.protocol.budgets import Budgets
from interlock.protocol.notices import Destination
from interlock.protocol.outside import ServiceLimits
from interlock.protocol.prices import Prices
from interlock.protocol.rules import Rule
from interlock.protocol.upstreams import Upstream
from interlock.protocol.values import Json


@dataclass(frozen=True)
class Policy:
    """Checked settings, by the name or glob pattern that they were given under."""

    tools: dict[str, Settings] = field(default_factory=dict)
    budgets: Settings = field(default_factory=dict)
    agent_budgets: dict[str, Settings] = field(default_factory=dict)
    agent_limits: dict[str, Settings] = field(default_factory=dict)
    prices: Prices = field(default_factory=Prices)
    rules: list[Rule] = field(default_factory=list)
    destinations: list[Destination] = field(default_factory=list)
    upstreams: dict[str, Upstream] = field(default_factory=dict)
    # Its author knows that the `auth` section of `langgraph.json` is not enforced.
    ignore_auth: bool = False

    @property
    def masks(self) -> dict[str, list[str]]:
        return {name: tool["mask"] for name, tool in self.tools.items() if tool.get("mask")}

    @property
    def handlers(self) -> dict[str, str]:
        """The functions that it names, by their places, such as "tools.pay.reconcile"."""
        return {
            f"tools.{pattern}.{key}": settings[key]
            for pattern, settings in self.tools.items()
            for key in ("reconcile", "compensate", "preview")
            if key in settings
        }

    @property
    def declared_services(self) -> list[str]:
        """The names that only a service can have, going by where they stand."""
        limited = [name for name, limits in self.agent_limits.items() if {*limits} - {"max_runs"}]
        served = [name for each in self.upstreams.values() for name in each.services]
        return sorted({*limited, *served})

    @property
    def agent_patterns(self) -> set[str]:
        """Every name or pattern by which it picks out agents."""
        listed = [each.agents for each in self.rules] + [each.agents for each in self.destinations]
        listed.append(self.declared_services)
        return {*self.agent_limits, *(name for names in listed for name in names)} - {"*"}

    def names(self, agent: str) -> bool:
        return any(agent == each or fnmatchcase(agent, each) for each in self.agent_patterns)

    def applied_to(self, tools: list[Json]) -> list[Json]:
        """An agent's table of tools, with what the policy declares in place of what code does."""
        return [row | self._declared(row) for row in tools]

    def _declared(self, row: Json) -> Json:
        settings = self.for_tool(row["name"])
        timeout = settings.get("timeout")
        return {
            "kind": str(settings.get("effect", row["kind"])),
            "timeout": durations.words(timeout) if timeout else row["timeout"],
            "reconciles": row["reconciles"] or "reconcile" in settings,
            "compensates": row["compensates"] or "compensate" in settings,
            "masked": masks.paths_of(self.masks, row["name"]),
        }

    def for_tool(self, name: str) -> Settings:
        return _merged(self.tools, name)

    def budgets_of(self, agent: str) -> Budgets:
        return Budgets(**self.budgets | _merged(self.agent_budgets, agent))

    def max_runs_of(self, agent: str) -> int | None:
        return _merged(self.agent_limits, agent).get("max_runs")

    def limits_of_service(self, name: str) -> ServiceLimits:
        found = _merged(self.agent_limits, name)
        return ServiceLimits(**{key: found[key] for key in found if key != "max_runs"})


def _merged(tables: dict[str, Settings], name: str) -> Settings:
    """For each key, the exact name wins, and then the first pattern that sets it."""
    merged: Settings = {}
    for pattern, settings in tables.items():
        if fnmatchcase(name, pattern):
            merged = settings | merged
    return merged | tables.get(name, {})
