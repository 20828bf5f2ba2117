"""Acting on a selection."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar
from uuid import UUID

from interlock.models import Person
from interlock.models.receipts import BulkResult
from interlock.protocol.errors import Refusal

Outcome = TypeVar("Outcome")


def each(ids: Iterable[UUID], action: Callable[[UUID], Outcome]) -> dict[UUID, Outcome | Refusal]:
    """One transaction for each item, so that one refusal holds none of the others back."""
    outcomes: dict[UUID, Outcome | Refusal] = {}
    for id in dict.fromkeys(ids):
        try:
            outcomes[id] = action(id)
        except Refusal as refusal:
            outcomes[id] = refusal
    return outcomes


def keep_result(person: Person, action: str, outcomes: Mapping[UUID, object]) -> BulkResult:
    """Stores what `each` returned, for a page that can be reloaded."""
    refusals = {
        str(id): outcome.message if isinstance(outcome, Refusal) else ""
        for id, outcome in outcomes.items()
    }
    return BulkResult.objects.create(person=person, action=action, refusals=refusals)
