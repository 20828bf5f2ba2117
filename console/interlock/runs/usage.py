"""Tokens and money, summed by time, agent, model or run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any
from uuid import UUID

from django.db import connection
from django.utils import timezone

from interlock.accounts import access
from interlock.models import Person, Run
from interlock.protocol import values


class By(StrEnum):
    HOUR = "hour"
    DAY = "day"
    MONTH = "month"
    AGENT = "agent"
    MODEL = "model"
    RUN = "run"


@dataclass(frozen=True, kw_only=True)
class Scope:
    """It takes in each hour that begins at or after `since`, and before `until`."""

    since: datetime | None = None
    until: datetime | None = None
    agent: str | None = None
    model: str | None = None
    run: UUID | None = None


@dataclass(frozen=True, kw_only=True)
class Total:
    # What it is the total of, by the names in `By`.
    of: dict[str, Any] = field(default_factory=dict)
    tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    estimated_tokens: int = 0
    unpriced_tokens: int = 0
    # Of the tokens that have a price. There are several if the prices have changed their currency.
    costs: dict[str, Decimal] = field(default_factory=dict)

    @property
    def unsplit_tokens(self) -> int:
        """Earlier releases did not tell the input from the output."""
        return self.tokens - self.input_tokens - self.output_tokens

    @property
    def tokens_without_price(self) -> int:
        """The unpriced tokens that a price would have covered."""
        return self.unpriced_tokens - self.unsplit_tokens - self.estimated_tokens


_COUNTS = ("tokens", "input_tokens", "output_tokens", "cached_tokens", "estimated_tokens")
_SUMS = ", ".join(f"sum({name})::bigint AS {name}" for name in _COUNTS)
_COLUMNS = f"hour, agent, model, currency, cost, {', '.join(_COUNTS)}"
_NOT_SUMMED = "hour > (SELECT coalesce(max(hour), '-infinity') FROM interlock_hourusage)"
# One statement sees an hour either in its sum or in its runs, and never in both or neither.
_ALL_HOURS = f"""(
    SELECT {_COLUMNS} FROM interlock_hourusage
    UNION ALL SELECT {_COLUMNS} FROM interlock_runusage WHERE {_NOT_SUMMED}
)"""
_CONDITIONS = {
    "since": "hour >= %s",
    "until": "hour < %s",
    "agent": "agent = %s",
    "model": "model = %s",
    "run": "run_id = %s",
}
_DEAREST_FIRST = "sum(cost) DESC, sum(tokens) DESC"


def totals(
    person: Person,
    scope: Scope,
    by: Sequence[By] = (),
    *,
    dearest_first: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> list[Total]:
    """One for each group that has used anything. Days and months are in the current time zone."""
    access.require(access.may_see_usage(person), "usage needs the operator or auditor role")
    return _totals(scope, by, dearest_first=dearest_first, limit=limit, offset=offset)


def total(person: Person, scope: Scope) -> Total:
    return next(iter(totals(person, scope)), Total())


def of_run(run: Run) -> list[Total]:
    """By model, for whoever may read the run."""
    return _totals(Scope(run=run.pk), [By.MODEL], dearest_first=True) if run.tokens else []


def _totals(
    scope: Scope,
    by: Sequence[By],
    *,
    dearest_first: bool,
    limit: int | None = None,
    offset: int = 0,
) -> list[Total]:
    groups = list(dict.fromkeys(by))
    zone = timezone.get_current_timezone_name()
    wanted = {name: value for name, value in vars(scope).items() if value is not None}
    # A constant, so that there is something to group by when nothing else is.
    keys = ", ".join(["everything", *(f"by_{each}" for each in groups)])
    source = "interlock_runusage" if scope.run or By.RUN in groups else _ALL_HOURS
    rows = _execute(
        f"""
        SELECT {keys}, {_SUMS}, coalesce(sum(tokens) FILTER (WHERE currency = ''), 0)::bigint,
            string_agg(currency || ' ' || cost, ',' ORDER BY currency) FILTER (WHERE currency <> '')
        FROM (
            SELECT true AS everything, {"".join(f"{_key(each)} AS by_{each}, " for each in groups)}
                currency, sum(cost) AS cost, {_SUMS}
            FROM {source} AS used
            WHERE {" AND ".join(["true", *(_CONDITIONS[name] for name in wanted)])}
            GROUP BY {keys}, currency
        ) AS by_currency
        GROUP BY {keys} ORDER BY {f"{_DEAREST_FIRST}, " if dearest_first else ""}{keys}
        LIMIT %s OFFSET %s
        """,
        [
            *(zone for each in groups if each in (By.DAY, By.MONTH)),
            *(values.storable(each) if isinstance(each, str) else each for each in wanted.values()),
            limit,
            offset,
        ],
    )
    return [_total(groups, row[1:]) for row in rows]


def _execute(statement: str, params: Sequence[Any] = ()) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(statement, params)
        return cursor.fetchall() if cursor.description else []


def _key(by: By) -> str:
    if by in (By.DAY, By.MONTH):
        return f"date_trunc('{by}', hour AT TIME ZONE %s::text)::date"
    return "run_id" if by == By.RUN else by.value


def _total(groups: list[By], row: Sequence[Any]) -> Total:
    *counts, unpriced, costs = row[len(groups) :]
    amounts = [each.split() for each in costs.split(",")] if costs else []
    return Total(
        of={by.value: key for by, key in zip(groups, row, strict=False)},
        **dict(zip(_COUNTS, counts, strict=True)),
        unpriced_tokens=unpriced,
        costs={currency: Decimal(amount) for currency, amount in amounts},
    )


def sum_past_hours() -> None:
    """Sums up to a week at a time. Workers that do so at once write the same rows.

    It leaves an hour alone until the next has ended too, when no transaction can still add to it.
    """
    _execute(f"""
        INSERT INTO interlock_hourusage ({_COLUMNS})
        SELECT hour, agent, model, currency, sum(cost), {_SUMS} FROM interlock_runusage
        WHERE {_NOT_SUMMED} AND hour < least(
            now() - interval '2 hours',
            (SELECT min(hour) + interval '7 days' FROM interlock_runusage WHERE {_NOT_SUMMED})
        )
        GROUP BY hour, agent, model, currency ORDER BY hour, agent, model, currency
        ON CONFLICT DO NOTHING
    """)
