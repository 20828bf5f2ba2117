"""The days that a report covers."""

from dataclasses import dataclass
from datetime import date, timedelta

from django.utils import timezone

from interlock.audit import search
from interlock.protocol.errors import Invalid

_USUAL_DAYS = 30


@dataclass(frozen=True)
class Period:
    """Whole days in `zone`, both included."""

    since: date
    until: date
    zone: str

    @property
    def filters(self) -> dict[str, str]:
        return {"since": self.since.isoformat(), "until": self.until.isoformat()}


def parse(since: str = "", until: str = "") -> Period:
    """In the current time zone. Without dates, the last 30 days."""
    last = search.day_in("until", until) if until else timezone.localdate()
    first = search.day_in("since", since) if since else last - timedelta(_USUAL_DAYS - 1)
    if first > last:
        raise Invalid.at({"since": "The first day is after the last."})
    return Period(first, last, timezone.get_current_timezone_name())
