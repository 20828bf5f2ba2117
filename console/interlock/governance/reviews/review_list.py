"""Reviews, and what a card says around one."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Prefetch, Q, QuerySet, Subquery

from interlock.accounts import access
from interlock.database import prepared
from interlock.governance.calls import call_history
from interlock.models import Message, Person, Review, Vote
from interlock.protocol import values
from interlock.protocol.decisions import DecisionType
from interlock.protocol.errors import NotFound
from interlock.protocol.states import EffectStatus, ReviewKind, ReviewStatus

_CONTEXT_MESSAGES = 3


@prepared.query
def _review(review_id: UUID) -> QuerySet[Review]:
    return Review.objects.select_related("run", "attempt").filter(pk=review_id)


def get_review(person: Person, review_id: UUID) -> Review:
    review = prepared.first(_review(review_id))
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
    found = Review.objects.filter(access.readable(person, "run__"), **wanted)
    return with_editors(_with_run(found))


def inbox(person: Person, *, agent: str = "", tool: str = "", kind: str = "") -> QuerySet[Review]:
    pending = Review.objects.filter(access.decidable(person), status=ReviewStatus.PENDING)
    wanted = {"run__agent": agent, "tool__icontains": tool, "kind": kind}
    return _with_run(pending.filter(**{k: values.storable(v) for k, v in wanted.items() if v}))


def given_up(person: Person, *, agent: str = "") -> QuerySet[Review]:
    """The last card of each effect that is still unknown, and that nobody is asked about."""
    access.require(access.may_operate(person), "settling unknown outcomes needs the operator role")
    same = Review.objects.filter(effect=OuterRef("effect"))
    given_up = same.filter(decision_type=DecisionType.GIVE_UP)
    found = Review.objects.filter(
        ~Exists(same.filter(status=ReviewStatus.PENDING)),
        # Implied by the next line, but this lets Postgres use its index.
        effect__isnull=False,
        effect__status=EffectStatus.UNKNOWN,
        pk=Subquery(given_up.order_by("-closed_at", "pk").values("pk")[:1]),
    )
    if agent:
        found = found.filter(run__agent=values.storable(agent))
    return _with_run(found).select_related("effect").defer("effect__result")


def _with_run(reviews: QuerySet[Review]) -> QuerySet[Review]:
    return reviews.select_related("run").defer("run__input", "run__output", "run__trace")


def with_editors(reviews: QuerySet[Review]) -> QuerySet[Review]:
    """Reads every row's votes in one query, for `edited_by` and `outcome_words`."""
    return reviews.prefetch_related(Prefetch("votes", Vote.objects.select_related("person")))


@prepared.query
def _last_said(run_id: UUID, moment: datetime) -> QuerySet[Message]:
    said = Message.objects.filter(run=run_id, created_at__lte=moment).exclude(
        text="", attachments=[]
    )
    return said.order_by("-created_at")[:_CONTEXT_MESSAGES]


def messages_before(review: Review) -> list[Message]:
    return _last_said(review.run_id, review.created_at)[::-1]


@prepared.query
def _last_rejection(thread_id: UUID, digest: str, before: datetime) -> QuerySet[Review]:
    same = Review.objects.filter(run__thread=thread_id, call_digest=digest)
    rejections = same.filter(decision_type=DecisionType.REJECT, closed_at__lt=before)
    return rejections.order_by("-closed_at")[:1]


def earlier_rejection(review: Review) -> Review | None:
    """Of an identical call on the same thread."""
    thread_id, digest = review.run.thread_id, review.call_digest
    return prepared.first(_last_rejection(thread_id, digest, review.created_at)) if digest else None


def has_unknown_twin(review: Review) -> bool:
    twins = (
        call_history.identical(review.run.thread_id, review.call_digest)
        if review.is_pending
        else []
    )
    return any(twin.status == EffectStatus.UNKNOWN for twin in twins)


@prepared.query
def pending_of(run_id: UUID) -> QuerySet[Review, UUID]:
    pending = Review.objects.filter(run=run_id, status=ReviewStatus.PENDING)
    return pending.values_list("pk", flat=True)


@prepared.query
def waits_for_anybody(run_id: UUID) -> QuerySet[Review, Any]:
    return Review.objects.filter(run=run_id, closed_at=None).values_list("pk")[:1]


def people_involved() -> set[int | None]:
    """Those whose inbox or cards differ from what others with their roles and groups see."""
    pending = Review.objects.filter(status=ReviewStatus.PENDING)
    asked = pending.filter(Q(kind=ReviewKind.QUESTION) | ~Q(terms=[]))
    voted = Vote.objects.filter(review__in=pending).values_list("person", flat=True)
    return set(asked.values_list("run__requester", flat=True).union(voted))
