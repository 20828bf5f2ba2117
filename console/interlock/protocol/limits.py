"""How much an `allow` rule may let through over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from interlock.protocol import durations


@dataclass(frozen=True, kw_only=True)
class Limit:
    at_most: int | float
    # The argument that is added up. Empty to count calls.
    sum: str = ""
    # The window, in seconds. None for the whole of a run or a thread.
    per: float | None = None
    # "agent", "requester", "thread", "run", or an argument as in "args.customer".
    by: str = "agent"

    @property
    def words(self) -> str:
        most = number(Decimal(str(self.at_most)))
        what = f"a total {self.sum} of {most}" if self.sum else f"{most} call{'s' * (most != '1')}"
        window = f" in {durations.words(self.per)}" if self.per else ""
        return f"{what}{window} for each {self.by.removeprefix('args.')}"

    def adds_up_secrets(self, masks: Mapping[str, Sequence[str]]) -> bool:
        """Its totals would then give masked values away."""
        masked = {path.partition(".")[0] for paths in masks.values() for path in paths}
        return self.sum.partition(".")[0] in masked

    def excess(self, used: Decimal, amount: Decimal) -> str:
        """Says so if `amount` does not fit."""
        if used + amount <= Decimal(str(self.at_most)):
            return ""
        return f"Used so far: {number(used)}. This call would make it {number(used + amount)}."

    def refusal(self, rule: str, why: str) -> str:
        return f'The rule "{rule}" allows up to {self.words}. {why}'


def number(amount: Decimal) -> str:
    return f"{amount.normalize():,f}"
