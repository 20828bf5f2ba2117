"""Reviews, and what a card says around one."""

from uuid import UUID

from django.db.models import QuerySet

from interlock import access
from interlock.models import Effect, Message, Person, Review, Run
from interlock.protocol import values
from interlock.protocol.errors import NotFound
from interlock.protocol.states import EffectStatus, ReviewKind, ReviewStatus


def get_review(person: Person, review_id: UUID) -> Review:
    review = Review.objects.select_related("run", "attempt").filter(pk=review_id).first()
    if review is None:
        raise NotFound(f"There is no review {review_id}.")
    access.require(access.may_read(person, review.run), "this run is somebody else's")
    return review


def list_reviews(
    person: Person, *, run: UUID | None = None, status: str | None = None
) -> QuerySet[Review]:
    wanted = {k: v for k, v in {"run": run, "status": status}.items() if v}
    return _with_run(Review.objects.filter(access.readable(person, "run__"), **wanted))


def inbox(person: Person, *, agent: str = "") -> QuerySet[Review]:
    pending = Review.objects.filter(access.decidable(person), status=ReviewStatus.PENDING)
    return _with_run(pending.filter(run__agent=agent) if agent else pending)


def _with_run(reviews: QuerySet[Review]) -> QuerySet[Review]:
    return reviews.select_related("run").defer("run__input", "run__output", "run__trace")


def messages_before(review: Review, count: int) -> list[Message]:
    said = review.run.messages.filter(created_at__lte=review.created_at).exclude(text="")
    return list(said.order_by("-created_at")[:count])[::-1]


def repeat_of(review: Review) -> UUID | None:
    """An identical effect that had already succeeded on the thread when the review was opened."""
    if review.kind != ReviewKind.TOOL_CALL:
        return None
    earlier = Effect.objects.filter(
        thread=review.run.thread_id,
        tool=review.tool,
        status=EffectStatus.SUCCEEDED,
        created_at__lt=review.created_at,
    )
    wanted = values.canonical(review.args)
    rows = earlier.order_by("created_at").values_list("pk", "args")
    return next((pk for pk, args in rows if values.canonical(args) == wanted), None)


def pending_of(run: Run) -> QuerySet[Review]:
    return run.reviews.filter(status=ReviewStatus.PENDING)
