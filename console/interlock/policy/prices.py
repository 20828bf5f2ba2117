"""Reads `[prices]`, and amounts of money."""

import re
from decimal import Decimal
from typing import Any

from interlock.policy import tables
from interlock.policy.tables import Mistake
from interlock.protocol.prices import Price, Prices

# At most 15 digits, which is as many as a TOML float keeps exactly.
_AMOUNT = re.compile(r"[0-9]{1,9}(\.[0-9]{1,6})?")
_EXAMPLE = '"my-model-1.5" = { input = 2.50, output = 10 }'


def read(value: Any) -> Prices:
    if not tables.table(value, ("prices",)):
        return Prices()
    if "currency" not in value:
        raise Mistake(("prices",), 'It needs a currency, such as currency = "USD".')
    named = tables.settings({"currency": value["currency"]}, ("prices",), {"currency": _currency})
    models = {name: _price(name, value[name]) for name in value if name != "currency"}
    return Prices(named["currency"], models)


def amount(given: Any) -> Decimal:
    written = f"{Decimal(repr(given)):f}" if type(given) in (int, float) else given
    if not (isinstance(written, str) and _AMOUNT.fullmatch(written)):
        raise ValueError(
            f"{given!r} is not an amount. Write a number such as 2.50, with no sign or symbol, "
            "and at most nine digits before the point and six after it."
        )
    return Decimal(written)


def _currency(given: Any) -> str:
    if not (isinstance(given, str) and re.fullmatch("[A-Z]{3}", given)):
        raise ValueError('Write its three capital letters, such as "USD" or "EUR".')
    return given


def _price(name: str, given: Any) -> Price:
    place = ("prices", name)
    # TOML takes a dot in a bare name for a table inside a table.
    if not isinstance(given, dict) or any(isinstance(each, dict) for each in given.values()):
        raise Mistake(place, f"Write a model's name in quotes, and then its prices: {_EXAMPLE}")
    keys = ("input", "output", "cached_input", "cache_write")
    found = tables.settings(given, place, dict.fromkeys(keys, amount))
    if missing := [key for key in ("input", "output") if key not in found]:
        raise Mistake(place, f"It needs a price for {missing[0]!r}.")
    return Price(**{"cached_input": found["input"], "cache_write": found["input"]} | found)
