import math
import re
from datetime import timedelta

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?"


def seconds(duration: object) -> float:
    """From "30s", "1h30m", a number of seconds or a timedelta. Raises ValueError."""
    found = 0.0
    if isinstance(duration, timedelta):
        found = duration.total_seconds()
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        found = duration
    elif isinstance(duration, str) and re.fullmatch(f"(?:{_PART})+", duration.strip()):
        found = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, duration))
    if not 0 < found < math.inf:
        raise ValueError(f'{duration!r} is not a duration. Write one like "500ms", "30s" or "1h".')
    return float(found)


def words(length: float) -> str:
    for unit in ("d", "h", "m"):
        if length >= _SECONDS[unit] and length % _SECONDS[unit] == 0:
            return f"{length / _SECONDS[unit]:g}{unit}"
    return f"{length:g}s"
