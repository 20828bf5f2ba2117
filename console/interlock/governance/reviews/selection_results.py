"""The results of acting on a selection."""

from uuid import UUID

from interlock.models import Person
from interlock.models.receipts import BulkResult
from interlock.protocol.errors import NotFound


def get_result(person: Person, result_id: UUID | None) -> BulkResult:
    result = BulkResult.objects.filter(pk=result_id, person=person).first() if result_id else None
    if result is None:
        raise NotFound("Results are kept for a day, and only for the person who confirmed.")
    return result
