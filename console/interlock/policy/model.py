from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from interlock.policy.tables import Settings
from interlock.protocol.budgets import Budgets
from interlock.protocol.notices import Destination
from interlock.protocol.rules import Rule


@dataclass(frozen=True)
class Policy:
    """Checked settings, by the name or glob pattern that they were given under."""

    tools: dict[str, Settings] = field(default_factory=dict)
    budgets: Settings = field(default_factory=dict)
    agent_budgets: dict[str, Settings] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    destinations: list[Destination] = field(default_factory=list)
    # Its author knows that the `auth` section of `langgraph.json` is not enforced.
    ignore_auth: bool = False

    @property
    def masks(self) -> dict[str, list[str]]:
        return {name: tool["mask"] for name, tool in self.tools.items() if tool.get("mask")}

    def for_tool(self, name: str) -> Settings:
        return _merged(self.tools, name)

    def budgets_of(self, agent: str) -> Budgets:
        return Budgets(**self.budgets | _merged(self.agent_budgets, agent))


def _merged(tables: dict[str, Settings], name: str) -> Settings:
    """For each key, the exact name wins, and then the first pattern that sets it."""
    merged: Settings = {}
    for pattern, settings in tables.items():
        if fnmatchcase(name, pattern):
            merged = settings | merged
    return merged | tables.get(name, {})
