from dataclasses import dataclass

from interlock.protocol import durations


@dataclass(frozen=True, kw_only=True)
class Budgets:
    """What one run may spend, across its pauses and its subagents."""

    tool_calls: int = 200
    model_calls: int = 200
    tokens: int = 2_000_000
    active_time: float = 3600
    # An exact decimal, in the currency of the prices. As text, since budgets are stored as JSON.
    cost: str | None = None

    def spent(self, name: str, currency: str = "") -> str:
        """The error of a run that has used up the budget of this name."""
        limit = getattr(self, name)
        if name == "cost":
            shown = f"{limit} {currency}"
        else:
            shown = durations.words(limit) if name == "active_time" else f"{limit:,}"
        return f"The run spent its {name} budget of {shown}. Budgets are set in interlock.toml."
