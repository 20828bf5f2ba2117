"""When a cron expression is due, in a time zone."""

import functools
import heapq
import zoneinfo
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cronsim import CronSim, CronSimError

from interlock.protocol.errors import Invalid

_FIELDS = 5
_LONGEST = 500
# An expression may match only times that the clocks skip, year after year.
_YEARS_AHEAD = 50
_HOW = "Write minute, hour, day of the month, month and day of the week, such as 0 9 * * MON-FRI."


@dataclass(frozen=True)
class Cron:
    expression: str
    time_zone: str

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        """In UTC, each later than the one before.

        As in Debian's cron, a fixed time of day comes once a day: when the clocks skip it, it
        comes as they change, and when they repeat it, it comes the first time.
        """
        minute, hour, *_ = self.expression.split()
        if minute.startswith("*") or hour.startswith("*"):
            # The first and the second pass of a repeated hour. Any other time is in both.
            passes = [self._on_the_clock(moment, fold) for fold in (0, 1)]
            real = [map(_in_utc, filter(_exists, each)) for each in passes]
            times: Iterable[datetime] = heapq.merge(*real)
        else:
            times = map(_in_utc, map(_first_that_exists, self._on_the_clock(moment, 0)))
        latest = _in_utc(moment)
        for due in times:
            if due > latest:
                yield (latest := due)

    def _on_the_clock(self, moment: datetime, fold: int) -> Iterator[datetime]:
        """The local times that match, with those that a change of the clocks skips.

        cronsim is given no zone. With one it drops times, or never returns, where the clocks
        change at midnight or off the hour.
        """
        zone = zoneinfo.ZoneInfo(self.time_zone)
        local = moment.astimezone(zone)
        # In the first pass of a repeated hour, its earlier minutes are still to come again.
        repeated = _in_utc(local.replace(fold=1)) - _in_utc(local)
        for each in CronSim(self.expression, local.replace(tzinfo=None) - repeated):
            if each.year > local.year + _YEARS_AHEAD:
                return
            yield each.replace(tzinfo=zone, fold=fold)

    @property
    def words(self) -> str:
        return CronSim(self.expression, datetime.now(UTC)).explain()


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC)


def _exists(local: datetime) -> bool:
    return _in_utc(local).astimezone(local.tzinfo) == local


def _first_that_exists(local: datetime) -> datetime:
    while not _exists(local):
        local += timedelta(minutes=1)
    return local


def clean_expression(typed: str) -> str:
    fields = typed.split()
    if len(fields) != _FIELDS or len(typed) > _LONGEST:
        raise Invalid.at({"schedule": f"This is not a cron expression of five fields. {_HOW}"})
    expression = " ".join(fields)
    try:
        first = next(CronSim(expression, datetime.now(UTC)), None)
    except CronSimError as error:
        raise Invalid.at({"schedule": f"{error}. {_HOW}"}) from None
    except (TypeError, AssertionError):
        # cronsim trips over a step on a last weekday, such as 5L/2.
        raise Invalid.at({"schedule": f"This is not a cron expression. {_HOW}"}) from None
    if first is None:
        raise Invalid.at({"schedule": "No day matches this expression."})
    return expression


def clean_time_zone(typed: str) -> str:
    if zone := time_zones().get(typed.strip().lower().replace(" ", "_")):
        return zone
    problem = "This is not a time zone. Choose one such as Europe/Paris or UTC."
    raise Invalid.at({"timezone": problem})


@functools.cache
def time_zones() -> dict[str, str]:
    """By their names in lower case. "localtime" would differ from one machine to the next."""
    names = zoneinfo.available_timezones() - {"localtime"}
    return {name.lower(): name for name in sorted(names)}
