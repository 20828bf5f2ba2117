"""Threads, their legs and their open reviews."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce

from interlock.accounts import access
from interlock.database import prepared
from interlock.models import Leg, Person, Review, Run, Thread
from interlock.protocol.errors import Conflict, NotFound
from interlock.protocol.states import ENDED, ReviewStatus, RunStatus


@prepared.query
def _thread(thread_id: UUID) -> QuerySet[Thread]:
    return Thread.objects.filter(pk=thread_id)


@prepared.query
def locked(thread_id: UUID) -> QuerySet[Thread]:
    return Thread.objects.select_for_update(no_key=True).filter(pk=thread_id)


@prepared.query
def waiting_run(thread_id: UUID) -> QuerySet[Run]:
    return Run.objects.filter(thread=thread_id, status=RunStatus.WAITING)


def get_thread(person: Person, thread_id: UUID, *, lock: bool = False) -> Thread:
    thread = prepared.first((locked if lock else _thread)(thread_id))
    if thread is None or thread.deleted_at:
        raise NotFound(f"There is no thread {thread_id}.")
    access.require(access.may_read_thread(person, thread), "this thread is somebody else's")
    if thread.outside_key:
        raise NotFound(f"Thread {thread_id} has no state here, as its agent runs elsewhere.")
    return thread


def require_hosted(thread: Thread) -> None:
    if thread.outside_key:
        raise Conflict("The agent of this thread runs elsewhere, so Interlock cannot run it.")


def list_threads(person: Person) -> QuerySet[Thread]:
    """With `status` and `updated_at`, as the Agent Server has them."""
    runs = Run.objects.filter(thread=OuterRef("pk"))
    latest = runs.order_by("-status_at")[:1]
    readable = Thread.objects.filter(
        access.readable_threads(person), deleted_at=None, outside_key=""
    )
    return readable.alias(last_status=Subquery(latest.values("status"))).annotate(
        updated_at=Coalesce(Subquery(latest.values("status_at")), "created_at"),
        status=Case(
            When(Exists(runs.filter(status=RunStatus.WAITING)), then=Value("interrupted")),
            When(Exists(runs.exclude(status__in=ENDED)), then=Value("busy")),
            When(last_status=RunStatus.FAILED, then=Value("error")),
            default=Value("idle"),
        ),
    )


def with_status(person: Person, thread_id: UUID) -> Any:
    found = list_threads(person).filter(pk=thread_id).first()
    return found or get_thread(person, thread_id)


def list_legs(person: Person, thread_id: UUID) -> QuerySet[Leg]:
    """With `status`, as the Agent Server has it: a pause is a success, and a cancel interrupts."""
    get_thread(person, thread_id)
    return _legs(thread_id)


def _legs(thread_id: UUID) -> QuerySet[Leg]:
    legs = Leg.objects.filter(run__thread=thread_id).select_related("run")
    return legs.defer("run__input", "run__trace").annotate(
        status=Case(
            When(ending=RunStatus.CANCELLED, then=Value("interrupted")),
            When(ending=RunStatus.FAILED, then=Value("error")),
            When(ended_at__isnull=False, then=Value("success")),
            When(run__status=RunStatus.QUEUED, then=Value("pending")),
            default=Value("running"),
        )
    )


@prepared.query
def _leg(thread_id: UUID, leg_id: UUID) -> QuerySet[Leg]:
    return _legs(thread_id).filter(pk=leg_id)


@prepared.query
def is_open(leg_id: UUID) -> QuerySet[Leg, Any]:
    return Leg.objects.filter(pk=leg_id, ended_at=None).values_list("pk")


def get_leg(person: Person, thread_id: UUID, leg_id: UUID) -> Leg:
    get_thread(person, thread_id)
    if (leg := prepared.first(_leg(thread_id, leg_id))) is None:
        raise NotFound(f"There is no run {leg_id} on this thread.")
    return leg


@prepared.query
def pending(thread_id: UUID) -> QuerySet[Review]:
    return _pending().filter(run__thread=thread_id)


def pending_on(thread_ids: list[UUID]) -> list[Review]:
    return list(_pending().filter(run__thread__in=thread_ids))


def _pending() -> QuerySet[Review]:
    """An unknown outcome may outlive its run, and then holds nothing up."""
    waiting = Review.objects.filter(run__status=RunStatus.WAITING)
    return _in_order(waiting.filter(status=ReviewStatus.PENDING))


@prepared.query
def open_at(run_id: UUID, moment: datetime) -> QuerySet[Review]:
    opened = Review.objects.filter(run=run_id, created_at__lte=moment)
    return _in_order(opened.filter(Q(closed_at=None) | Q(closed_at__gt=moment)))


def _in_order(reviews: QuerySet[Review]) -> QuerySet[Review]:
    with_run = reviews.select_related("run").defer("run__input", "run__output", "run__trace")
    return with_run.order_by("created_at", "position")


def by_interrupt(reviews: Iterable[Review]) -> dict[str, list[Review]]:
    groups: dict[str, list[Review]] = {}
    for review in reviews:
        groups.setdefault(review.public_id, []).append(review)
    return groups
