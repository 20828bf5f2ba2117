"""Python values as a rule's condition sees them.

A value that JSON or CEL cannot stand for is marked as unreadable. A condition that reads such an
argument has no answer, and so sends the call to review.
"""

import dataclasses
import datetime
import enum
import math
import numbers
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from pydantic import BaseModel

from interlock.protocol import values
from interlock.protocol.values import Json

# The key of the mark. Its value says what the argument holds, as in "a number that is not finite".
UNREADABLE = "(unreadable)"
# A float tells all numbers of this many digits apart.
_DIGITS = 15


def unreadable(what: str) -> Json:
    return {UNREADABLE: what}


def of(value: Any, _within: tuple[int, ...] = ()) -> Json:
    """As `values.plain`, but a decimal is a number, and bytes and secrets are their text."""
    if id(value) in _within or len(_within) > values.MAX_DEPTH:
        return unreadable("something that is nested too deeply")
    within = (*_within, id(value))
    if isinstance(value, enum.Enum):
        return of(value.value, within)
    if hasattr(type(value), "get_secret_value"):
        return of(value.get_secret_value(), within)
    if isinstance(value, BaseModel) or hasattr(type(value), "__fields_set__"):
        value = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        found = {str(values.plain(key)): of(item, within) for key, item in value.items()}
        return found if len(found) == len(value) else found | unreadable("keys that read alike")
    if isinstance(value, set | frozenset):
        return sorted((of(item, within) for item in value), key=values.canonical)
    if isinstance(value, list | tuple | deque):
        return [of(item, within) for item in value]
    return _single(value)


def _single(value: Any) -> Json:
    if value is None or isinstance(value, bool | str | datetime.date | datetime.time):
        return values.plain(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, Decimal | Fraction):
        return _exact_number(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else unreadable("a number that is not finite")
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return unreadable("bytes that are not text")
    kind: Any = type(value)
    # A path, an address or an id is its text. An iterator's or an array's text is not its items.
    if kind.__str__ is object.__str__ or isinstance(value, Iterator) or hasattr(kind, "__array__"):
        return unreadable(f"an object of the type {kind.__name__}")
    return values.plain(value)


def _exact_number(value: Decimal | Fraction) -> Json:
    """A float that is on the same side as `value` of every number of up to 15 digits."""
    if isinstance(value, Decimal) and not value.is_finite():
        return unreadable("a number that is not finite")
    if not -sys.float_info.max < value < sys.float_info.max:
        return sys.float_info.max if value > 0 else -sys.float_info.max
    nearest = float(value)
    if Decimal(repr(nearest)) == value:
        return nearest
    if abs(nearest) >= 10**_DIGITS:
        return unreadable("a decimal with too many digits")
    rounded = Decimal(f"{nearest:.{_DIGITS}g}")
    if float(rounded) != nearest:
        return nearest
    # 1000.00000000000000001 must not pass for 1000.
    return math.nextafter(nearest, math.inf if value > rounded else -math.inf)


def leaves(value: Json) -> Iterator[Json]:
    """Every key, text, number, boolean and null in it."""
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def obstacle(value: Json) -> str:
    """What it holds that a condition would not see as it is, or "" if there is nothing."""
    if isinstance(value, dict) and UNREADABLE in value:
        return values.storable(str(value[UNREADABLE]))[:100] or "something unreadable"
    if isinstance(value, dict | list):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return next(filter(None, map(obstacle, items)), "")
    if isinstance(value, str) and values.storable(value) != value:
        # CEL would end the text at a NUL.
        return "a NUL character" if "\0" in value else "half of a Unicode character"
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return "a whole number that does not fit in 64 bits"
    if isinstance(value, float) and not math.isfinite(value):
        return "a number that is not finite"
    return ""
