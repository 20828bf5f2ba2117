"""What a model's reply has used, and what that costs."""

from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal
from fnmatch import fnmatchcase

_CENT = Decimal("0.01")
_SMALLEST_SHOWN = Decimal("0.0001")


@dataclass(frozen=True, kw_only=True)
class Used:
    """The tokens of one reply."""

    # As the reply names it, and as the agent asked for it. Either may be unknown.
    model: str = ""
    asked_for: str = ""
    input_tokens: int
    output_tokens: int
    # The parts of the input that the provider has read from its cache, and written to it.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    # The provider has not reported them, or not all of them.
    is_estimate: bool = False
    # LangChain's own cache has answered, and no provider was asked.
    is_free: bool = False

    @property
    def name(self) -> str:
        return self.model or self.asked_for

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True, kw_only=True)
class Price:
    """For a million tokens."""

    input: Decimal
    output: Decimal
    cached_input: Decimal
    cache_write: Decimal


@dataclass(frozen=True)
class Prices:
    currency: str = ""
    # By a model's name, or a glob pattern.
    models: dict[str, Price] = field(default_factory=dict)

    def of(self, *names: str) -> Price | None:
        """An exact name wins, and then the first pattern that matches."""
        known = [name for name in names if name]
        exact = [name for name in known if name in self.models]
        matching = [each for name in known for each in self.models if fnmatchcase(name, each)]
        return next((self.models[key] for key in (*exact, *matching)), None)

    def cost(self, used: Used) -> Decimal | None:
        """None if it is unpriced. An estimate is never given a price."""
        price = self.of(used.model, used.asked_for)
        if price is None or used.is_estimate:
            return None
        if used.is_free:
            return Decimal(0)
        uncached = used.input_tokens - used.cached_tokens - used.cache_write_tokens
        return (
            uncached * price.input
            + used.cached_tokens * price.cached_input
            + used.cache_write_tokens * price.cache_write
            + used.output_tokens * price.output
        ).scaleb(-6)


def exact(amount: Decimal) -> str:
    """Every digit, and at least two after the point."""
    whole, _, fraction = f"{amount:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def words(amount: Decimal, currency: str) -> str:
    """Rounded for reading, but never down to zero."""
    if 0 < amount < _SMALLEST_SHOWN:
        return f"under {_SMALLEST_SHOWN} {currency}"
    unit = _SMALLEST_SHOWN if 0 < amount < 1 else _CENT
    return f"{amount.quantize(unit, ROUND_HALF_UP):,} {currency}"
