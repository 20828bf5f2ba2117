"""Reviews, and what a card says around one."""

from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from interlock import access
from interlock.database import prepared
from interlock.models import Effect, Message, Person, Review, Run, Vote
from interlock.protocol import values
from interlock.protocol.decisions import DecisionType
from interlock.protocol.errors import NotFound
from interlock.protocol.states import EffectStatus, ReviewKind, ReviewStatus


def get_review(person: Person, review_id: UUID) -> Review:
    review = Review.objects.select_related("run", "attempt").filter(pk=review_id).first()
    if review is None:
        raise NotFound(f"There is no review {review_id}.")
    access.require(access.may_read(person, review.run), "this run is somebody else's")
    return review


def list_reviews(
    person: Person,
    *,
    run: UUID | None = None,
    status: str | None = None,
    kind: str | None = None,
    agent: str | None = None,
    tool: str | None = None,
) -> QuerySet[Review]:
    given = {"run": run, "status": status, "kind": kind, "run__agent": agent, "tool": tool}
    wanted = {k: values.storable(str(v)) for k, v in given.items() if v}
    return _with_run(Review.objects.filter(access.readable(person, "run__"), **wanted))


def inbox(person: Person, *, agent: str = "", tool: str = "", kind: str = "") -> QuerySet[Review]:
    pending = Review.objects.filter(access.decidable(person), status=ReviewStatus.PENDING)
    wanted = {"run__agent": agent, "tool__icontains": tool, "kind": kind}
    return _with_run(pending.filter(**{k: values.storable(v) for k, v in wanted.items() if v}))


def _with_run(reviews: QuerySet[Review]) -> QuerySet[Review]:
    return reviews.select_related("run").defer("run__input", "run__output", "run__trace")


def messages_before(review: Review, count: int) -> list[Message]:
    said = review.run.messages.filter(created_at__lte=review.created_at).exclude(text="")
    return list(said.order_by("-created_at")[:count])[::-1]


def earlier_rejection(review: Review) -> Review | None:
    """Of an identical call on the same thread."""
    rejections = Review.objects.filter(
        run__thread=review.run.thread_id,
        call_digest=review.call_digest,
        decision_type=DecisionType.REJECT,
        closed_at__lt=review.created_at,
    )
    return rejections.order_by("closed_at").last() if review.call_digest else None


def has_unknown_twin(review: Review) -> bool:
    twins = Effect.objects.filter(thread=review.run.thread_id, digest=review.call_digest)
    return review.is_pending and twins.filter(status=EffectStatus.UNKNOWN).exists()


def pending_of(run: Run) -> QuerySet[Review]:
    return run.reviews.filter(status=ReviewStatus.PENDING)


@prepared.query
def waits_for_anybody(run_id: UUID) -> QuerySet[Review, Any]:
    return Review.objects.filter(run=run_id, closed_at=None).values_list("pk")[:1]


def people_involved() -> set[int | None]:
    """Those whose inbox or cards differ from what others with their roles and groups see."""
    pending = Review.objects.filter(status=ReviewStatus.PENDING)
    asked = pending.filter(Q(kind=ReviewKind.QUESTION) | ~Q(terms=[]))
    voted = Vote.objects.filter(review__in=pending).values_list("person", flat=True)
    return set(asked.values_list("run__requester", flat=True).union(voted))
