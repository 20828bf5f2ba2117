"""Keyset paging: a page costs the same however far into a list it is."""

import base64
import json
from dataclasses import dataclass
from typing import Generic, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model, Q, QuerySet

from interlock.protocol.errors import Invalid

Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class Page(Generic[Row]):
    items: list[Row]
    next_cursor: str | None


def page(
    rows: QuerySet[Row], *, cursor: str | None, limit: int, newest_first: bool = False
) -> Page[Row]:
    keys = ["created_at", "pk"] if hasattr(rows.model, "created_at") else ["pk"]
    sign, beyond = ("-", "lt") if newest_first else ("", "gt")
    if cursor:
        try:
            seen = dict(
                zip(keys, map(str, json.loads(base64.urlsafe_b64decode(cursor))), strict=True)
            )
            first = keys[0]
            rows = rows.filter(
                Q(**{f"{first}__{beyond}": seen[first]}) | Q(**{f"pk__{beyond}": seen["pk"]}),
                **{f"{first}__{beyond}e": seen[first]},
            )
        except (ValueError, TypeError, ValidationError, RecursionError):
            problem = "This is not a cursor of this list. Pass next_cursor on unchanged."
            raise Invalid.at({"cursor": problem}) from None
    items = list(rows.order_by(*(sign + key for key in keys))[: limit + 1])
    if len(items) <= limit:
        return Page(items, None)
    last = json.dumps([str(getattr(items[limit - 1], key)) for key in keys])
    return Page(items[:limit], base64.urlsafe_b64encode(last.encode()).decode())
