"""Tokens and money."""

from datetime import UTC, date, datetime
from typing import Any
from uuid import UUID

from django.utils import timezone
from ninja import Query, Router, Schema
from pydantic import Field

from interlock.api import shapes
from interlock.api.base import Authenticated, answers
from interlock.protocol import prices
from interlock.runs import run_list, usage
from interlock.runs.usage import By, Scope, Total

router = Router(tags=["Usage"])


class Wanted(Schema):
    by: list[By] = Field([By.AGENT, By.MODEL], description="Repeat it to group by several.")
    since: datetime | None = Field(None, description="Hours that begin at or after this.")
    until: datetime | None = Field(None, description="Hours that begin before this.")
    agent: str | None = None
    model: str | None = None
    run: UUID | None = None
    cursor: str | None = Field(
        None, pattern="^[0-9]{1,12}$", description="The `next_cursor` of the page before."
    )
    limit: int = Field(200, ge=1, le=1000)


class TotalOut(Schema):
    tokens: int = Field(description="With those that an earlier release did not split.")
    input_tokens: int
    output_tokens: int
    cached_tokens: int = Field(description="A part of the input.")
    estimated_tokens: int = Field(description="Of replies that reported no usage.")
    unpriced_tokens: int = Field(description="The cost leaves these out.")
    cost: dict[str, str] | None = Field(
        description="Exact decimals, by currency. Null if no token has a price.",
        examples=[{"USD": "0.0125"}],
    )


class GroupOut(TotalOut):
    """What it is not grouped by is null."""

    hour: datetime | None = None
    day: date | None = None
    month: date | None = None
    agent: str | None = None
    model: str | None = Field(None, description="Empty if it was not recorded.")
    run: UUID | None = None


class UsageList(shapes.Listing):
    items: list[GroupOut]
    total: TotalOut = Field(description="Of all pages.")


class RunUsageList(shapes.Listing):
    items: list[GroupOut]


def _shown(total: Total) -> dict[str, Any]:
    cost = {currency: prices.exact(amount) for currency, amount in total.costs.items()}
    return vars(total) | total.of | {"cost": cost or None}


def _aware(moment: datetime | None) -> datetime | None:
    return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC))


@router.get("/usage", response=answers(UsageList))
def list_usage(request: Authenticated, wanted: Query[Wanted]) -> dict[str, Any]:
    """Days, months, and times without a zone are in UTC."""
    scope = Scope(
        since=_aware(wanted.since),
        until=_aware(wanted.until),
        agent=wanted.agent,
        model=wanted.model,
        run=wanted.run,
    )
    start, limit = int(wanted.cursor or 0), wanted.limit
    with timezone.override(UTC):
        found = usage.totals(request.auth, scope, wanted.by, limit=limit + 1, offset=start)
    return {
        "items": [_shown(each) for each in found[:limit]],
        "total": _shown(usage.total(request.auth, scope)),
        "next_cursor": str(start + limit) if len(found) > limit else None,
    }


@router.get("/runs/{id}/usage", response=answers(RunUsageList))
def run_usage(request: Authenticated, id: UUID) -> dict[str, Any]:
    """By model, for whoever may read the run."""
    found = usage.of_run(run_list.get_run_briefly(request.auth, id))
    return {"items": [_shown(each) for each in found], "next_cursor": None}
