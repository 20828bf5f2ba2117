"""Records that a card was on a person's screen, and ties their decision to that."""

from collections.abc import Callable
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.masks import masking
from interlock.governance.reviews import card_parts, review_list
from interlock.models import AuditEntry, Person, Review, Sighting
from interlock.models.sightings import SHOWN
from interlock.protocol.shown_cards import Parts
from interlock.protocol.states import Owner
from interlock.protocol.values import Json
from interlock.runs.transitions import lock_run


@prepared.query
def _sighting(review_id: UUID, person_id: int, version: int) -> QuerySet[Sighting]:
    return Sighting.objects.filter(review=review_id, person=person_id, version=version)


def record(
    *,
    person: Person,
    review: Review,
    version: int,
    mark: str,
    parts_of: Callable[[Review], Parts],
    with_decision: bool,
) -> None:
    """Records the first sighting of a version that is still open.

    A warning or a vote may arrive on a card that is being read, which gives it another `mark`.
    If such a card comes `with_decision`, it is recorded as well.
    """

    def is_news(known: Sighting | None) -> bool:
        return known is None or (with_decision and known.mark != mark)

    if not is_news(prepared.first(_sighting(review.pk, person.pk, version))):
        return
    with transaction.atomic():
        # The page's own report and the decision may arrive together. The second waits here.
        run = lock_run(review.run_id)
        review = review_list.get_review(person, review.pk)
        known = prepared.first(_sighting(review.pk, person.pk, version))
        if not (is_news(known) and review.is_pending and review.version == version):
            return
        with masking.secrets_of(run) as masked:
            digests = card_parts.store(review, parts_of(review), masked)
        detail = {"review_id": review.pk, "kind": review.kind, "call": review.call_key}
        detail |= {"version": version, "parts": digests}
        if with_decision:
            detail["again" if known else "with_decision"] = True
        # No page is told, since none shows sightings.
        entry = trail.record(
            SHOWN,
            owner=Owner.HUMAN,
            actor=person.username,
            run=run,
            tool=review.tool,
            detail=detail,
        )
        known = known or Sighting(
            review=review, person=person, version=version, created_at=entry.at
        )
        known.seq, known.mark = entry.seq, mark
        known.save()


def before_deciding(person: Person, review: Review, now: datetime) -> dict[str, Json]:
    """For a decision's entry. `shown` is null if they had no card. Earlier releases lack it."""
    seen = prepared.first(_sighting(review.pk, person.pk, review.version))
    if seen is None:
        return {"shown": None}
    seconds = (now - seen.created_at).total_seconds()
    return {"shown": seen.seq, "seen_seconds": round(max(seconds, 0), 1)}


def last_change() -> int:
    """The number of the latest entry that may change what a page shows."""
    others = AuditEntry.objects.exclude(action=SHOWN).order_by("-seq")
    return others.values_list("seq", flat=True).first() or 0
