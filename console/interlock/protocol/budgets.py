from dataclasses import dataclass

from interlock.protocol import durations


@dataclass(frozen=True, kw_only=True)
class Budgets:
    """What one run may spend, across its pauses and its subagents."""

    tool_calls: int = 200
    model_calls: int = 200
    tokens: int = 2_000_000
    active_time: float = 3600

    def spent(self, name: str) -> str:
        """The error of a run that has used up the budget of this name."""
        limit = getattr(self, name)
        shown = durations.words(limit) if name == "active_time" else f"{limit:,}"
        return f"The run spent its {name} budget of {shown}. Budgets are set in interlock.toml."
