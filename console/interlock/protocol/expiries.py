"""When a new token is to stop working, as somebody has typed it."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from interlock.protocol import durations
from interlock.protocol.errors import Invalid

_LONGEST = timedelta(days=36500)


def read(typed: str, now: datetime) -> datetime | None:
    """From "90d", a last day in UTC, or an exact time. None for an empty text."""
    if not (text := typed.strip()):
        return None
    moment = _moment(text, now)
    if moment is None or moment - now > _LONGEST:
        raise Invalid(
            "Write the expiry as a duration such as 90d, or a date such as 2030-12-31, "
            "within a hundred years."
        )
    if moment <= now:
        raise Invalid("This expiry has passed already. Choose a later one.")
    return moment


def _moment(text: str, now: datetime) -> datetime | None:
    with suppress(ValueError, OverflowError):
        return now + timedelta(seconds=durations.seconds(text))
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time.max, UTC)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
