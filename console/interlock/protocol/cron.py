"""When a cron expression is due, in a time zone."""

import functools
import zoneinfo
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from interlock.protocol.errors import Invalid

_FIELDS = 5
_LONGEST = 500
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
        latest = moment.astimezone(UTC)
        for local in CronSim(self.expression, moment.astimezone(zoneinfo.ZoneInfo(self.time_zone))):
            # Asked in the second pass of a repeated hour, cronsim answers with the first.
            if (due := local.astimezone(UTC)) > latest:
                yield (latest := due)

    @property
    def words(self) -> str:
        return CronSim(self.expression, datetime.now(UTC)).explain()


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
