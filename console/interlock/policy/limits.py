"""Reads a rule's `limit`, and works out what one call would use of it."""

import math
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from interlock.policy import tables
from interlock.protocol import values
from interlock.protocol.facts import UNREADABLE, obstacle
from interlock.protocol.limits import Limit
from interlock.protocol.values import Json

SCOPES = ("agent", "requester", "thread", "run")
_EXAMPLE = '{ sum = "amount", at_most = 20, per = "1h" }'


@dataclass(frozen=True)
class Use:
    # Calls that share a limit have the same digest here.
    scope: str
    amount: Decimal


class Uncountable(Exception):
    pass


class Tally:
    """Counts in memory, for trying a policy. Moments are in seconds."""

    def __init__(self) -> None:
        self._uses: defaultdict[str, list[tuple[float, Decimal]]] = defaultdict(list)

    def take(self, limit: Limit, use: Use, moment: float) -> str:
        """Says so if the call does not fit. It counts either way, as if somebody had approved."""
        start = moment - (limit.per or math.inf)
        uses = self._uses[use.scope] = [each for each in self._uses[use.scope] if each[0] > start]
        used = sum((amount for at, amount in uses if at <= moment), Decimal())
        uses.append((moment, use.amount))
        return limit.excess(used, use.amount)


def read(given: Any) -> Limit:
    if not isinstance(given, dict):
        raise ValueError(f"Write it like {_EXAMPLE}.")
    found = tables.inline(given, _KEYS)
    if "at_most" not in found:
        raise ValueError(f"It needs an at_most, as in {_EXAMPLE}.")
    limit = Limit(**found)
    if limit.per is None and limit.by not in ("run", "thread"):
        raise ValueError(f"It needs a per, as in {_EXAMPLE}.")
    if not limit.sum and not isinstance(limit.at_most, int):
        raise ValueError("Without a sum it counts calls, so at_most must be a whole number.")
    return limit


def basis(rule: str, limit: Limit) -> str:
    """A limit keeps its history for as long as this stays the same."""
    return values.digest([rule, limit.sum, limit.by])


def use_of(rule: str, limit: Limit, args: Json, owners: dict[str, str]) -> Use:
    """`owners` has the call's agent, requester, thread and run."""
    owner = owners[limit.by] if limit.by in SCOPES else _argument(args, limit.by)
    scope = values.digest([basis(rule, limit), owner])
    if not limit.sum:
        return Use(scope, Decimal(1))
    amount = _argument(args, limit.sum)
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        raise Uncountable(f"This call's {limit.sum} is not a number, so it cannot be counted.")
    if amount < 0:
        raise Uncountable(f"This call's {limit.sum} is negative, so it cannot be counted.")
    return Use(scope, Decimal(str(amount)))


def _argument(args: Json, path: str) -> Json:
    name = path.removeprefix("args.")
    # A mark beside the arguments means that none of them can be trusted.
    if UNREADABLE in args:
        raise Uncountable(f"This call's arguments hold {obstacle(args)}, so it cannot be counted.")
    found = args
    for key in name.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    if found is None:
        raise Uncountable(f"This call has no {name}, so it cannot be counted.")
    if held := obstacle(found):
        raise Uncountable(f"This call's {name} holds {held}, so it cannot be counted.")
    return found


def _at_most(given: Any) -> int | float:
    if type(given) not in (int, float) or not 0 <= given < math.inf:
        raise ValueError("Write a number, zero or more, without quotes.")
    number: int | float = given
    return number


def _sum(given: Any) -> str:
    return tables.words(given).removeprefix("args.")


def _by(given: Any) -> str:
    if (name := tables.words(given)) in SCOPES or name.removeprefix("args.") not in (name, ""):
        return name
    raise ValueError(f'Write one of {", ".join(SCOPES)}, or an argument such as "args.{name}".')


_KEYS: tables.Readers = {"sum": _sum, "at_most": _at_most, "per": tables.wait, "by": _by}
