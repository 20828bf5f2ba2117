from collections.abc import Callable, Iterable
from typing import TypeVar
from uuid import UUID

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
