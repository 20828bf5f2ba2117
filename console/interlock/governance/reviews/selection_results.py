"""The results of acting on a selection, and what settling a card would set going."""

from uuid import UUID

from interlock.models import Person, Review
from interlock.models.receipts import BulkResult
from interlock.protocol.errors import NotFound
from interlock.protocol.states import ENDED, ReviewStatus, RunStatus


def get_result(person: Person, result_id: UUID | None) -> BulkResult:
    result = BulkResult.objects.filter(pk=result_id, person=person).first() if result_id else None
    if result is None:
        raise NotFound("Results are kept for a day, and only for the person who confirmed.")
    return result


def runs_waiting_on_effect(review: Review) -> set[UUID]:
    """The live runs whose call goes on once this card's unknown outcome is settled."""
    cards = Review.objects.filter(effect=review.effect_id, status=ReviewStatus.PENDING)
    alive = cards.exclude(run__status__in=[*ENDED, RunStatus.CANCELLING])
    return set(alive.values_list("run_id", flat=True))
