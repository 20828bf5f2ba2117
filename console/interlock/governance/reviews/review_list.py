"""Reviews, and what a card says around one."""

from collections.abc import Collection
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Prefetch, Q, QuerySet, Subquery

from interlock.accounts import access
from interlock.database import prepared
from interlock.models import Effect, Handover, Message, Person, Preview, Review, Run, Vote
from interlock.protocol import values
from interlock.protocol.decisions import DecisionType
from interlock.protocol.errors import NotFound
from interlock.protocol.states import EffectStatus, ReviewKind, ReviewStatus
from interlock.runs import long_texts

_CONTEXT_MESSAGES = 3


@prepared.query
def _review(review_id: UUID) -> QuerySet[Review]:
    return _with_run(Review.objects.select_related("attempt")).filter(pk=review_id)


def get_review(person: Person, review_id: UUID) -> Review:
    review = prepared.first(_review(review_id))
    if review is None:
        raise NotFound(f"There is no review {review_id}.")
    access.require(access.may_read(person, review.run), "this run is somebody else's")
    return review


def get_preview(person: Person, review_id: UUID) -> Preview | None:
    review = get_review(person, review_id)
    access.require(access.may_read_other_runs(person), "a preview may hold other people's data")
    return Preview.objects.filter(review=review).first()


def list_reviews(
    person: Person,
    *,
    run: UUID | None = None,
    status: str | None = None,
    kind: str | None = None,
    agent: str | None = None,
    tool: str | None = None,
    mine: bool = False,
) -> QuerySet[Review]:
    given = {"run": run, "status": status, "kind": kind, "run__agent": agent, "tool": tool}
    wanted = {k: values.storable(str(v)) for k, v in given.items() if v}
    found = Review.objects.filter(access.readable(person, "run__"), **wanted)
    if mine:
        found = found.filter(_is_with(person), access.decidable(person))
    return with_editors(_with_run(found))


def inbox(
    person: Person, *, agent: str = "", tool: str = "", kind: str = "", show: str = ""
) -> QuerySet[Review]:
    pending = Review.objects.filter(access.decidable(person), status=ReviewStatus.PENDING)
    if show == "mine":
        pending = pending.filter(_is_with(person))
    wanted = {"run__agent": agent, "tool__icontains": tool, "kind": kind}
    return _with_run(pending.filter(**{k: values.storable(v) for k, v in wanted.items() if v}))


def _is_with(person: Person) -> Q:
    return Q(handover__holder=person, status=ReviewStatus.PENDING)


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
    found = reviews.select_related("run", "handover__holder")
    return found.defer("run__input", "run__output", "run__trace")


def with_editors(reviews: QuerySet[Review]) -> QuerySet[Review]:
    """Reads every row's votes in one query, for `edited_by` and `outcome_words`."""
    return reviews.prefetch_related(Prefetch("votes", Vote.objects.select_related("person")))


def all_votes(review: Review) -> list[Vote]:
    """The earliest first. It makes no query for a row of `with_editors`."""
    return sorted(review.votes.all(), key=lambda vote: vote.created_at)


def current_votes(review: Review) -> list[Vote]:
    return [vote for vote in all_votes(review) if vote.version == review.version]


@prepared.query
def _last_said(run_id: UUID, moment: datetime) -> QuerySet[Message]:
    said = Message.objects.filter(run=run_id, created_at__lte=moment).exclude(
        text="", attachments=[]
    )
    return long_texts.with_previews(said).order_by("-created_at")[:_CONTEXT_MESSAGES]


def messages_before(review: Review) -> list[Message]:
    return _last_said(review.run_id, review.created_at)[::-1]


def on_page_of(run: Run, person: Person, shown: list[UUID]) -> list[Review]:
    """Its pending reviews, and those among `shown` that somebody else has closed."""
    lost_to_others = Q(pk__in=shown) & ~Q(closed_by=person.username)
    found = run.reviews.filter(Q(status=ReviewStatus.PENDING) | lost_to_others)
    return _for_cards(with_editors(found))


def selected(person: Person, ids: Collection[UUID]) -> list[Review]:
    return _for_cards(list_reviews(person).filter(pk__in=ids))


def _for_cards(reviews: QuerySet[Review]) -> list[Review]:
    effects = Effect.objects.select_related("run").only(
        "call_key", "tries", "created_at", "run__requester_name"
    )
    found = reviews.select_related("attempt", "handover__holder").defer("attempt__typing")
    found = found.prefetch_related(Prefetch("effect", effects), "comments")
    return list(found.order_by("created_at"))


@prepared.query
def waits_for_anybody(run_id: UUID) -> QuerySet[Review, Any]:
    return Review.objects.filter(run=run_id, closed_at=None).values_list("pk")[:1]


def closed_among(review_ids: list[UUID]) -> list[UUID]:
    statement = "SELECT id FROM interlock_review WHERE id = ANY(%s) AND closed_at IS NOT NULL"
    return [review_id for (review_id,) in prepared.execute(statement, [review_ids])]


def people_involved() -> set[int | None]:
    """Those whose inbox or cards differ from what others with their roles and groups see."""
    pending = Review.objects.filter(status=ReviewStatus.PENDING)
    asked = pending.filter(Q(kind=ReviewKind.QUESTION) | ~Q(terms=[]))
    voted = Vote.objects.filter(review__in=pending).values_list("person", flat=True)
    holding = Handover.objects.filter(review__in=pending).values_list("holder", flat=True)
    return set(asked.values_list("run__requester", flat=True).union(voted, holding))
