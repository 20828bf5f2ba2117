"""A thread as a conversation, in which each run is a turn.

Each function reads for all the turns of a page at once. Those that take no person are for
callers who have been allowed to read the thread.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Window
from django.db.models.expressions import RawSQL
from django.db.models.functions import RowNumber

from interlock.accounts import access
from interlock.models import AuditEntry, Effect, Message, Person, Review, Run, Thread
from interlock.models.sightings import ABOUT_SIGHTINGS
from interlock.protocol.errors import NotFound
from interlock.protocol.states import ENDED, EffectStatus, ReviewStatus, RunStatus
from interlock.runs import progress

TURNS = 10


class HasNoConversation(NotFound):
    """Interlock sees only the tool calls of an agent that runs elsewhere."""


@dataclass(frozen=True)
class Turns:
    """One page of them, oldest first. `earlier` and `later` end the pages beside it."""

    runs: list[Run]
    earlier: UUID | None
    later: UUID | None


class Row(NamedTuple):
    """A reply or a review, without its content. `version` differs after each change to it."""

    id: UUID
    run_id: UUID
    at: datetime
    version: str


class Calls(NamedTuple):
    """Of one tool in one run."""

    tool: str
    made: int
    failed: int
    unknown: int


def get_thread(person: Person, thread_id: UUID) -> Thread:
    """Also one that a client has deleted, which reads as pruned."""
    thread = Thread.objects.filter(pk=thread_id).first()
    if thread is None:
        raise NotFound(f"There is no thread {thread_id}.")
    access.require(access.may_read_thread(person, thread), "this thread is somebody else's")
    if thread.outside_key:
        raise HasNoConversation("The agent of this thread runs elsewhere. See its runs instead.")
    return thread


def latest_of(person: Person) -> UUID | None:
    """The thread of their own on which they last started a run."""
    own = Run.objects.filter(requester=person, thread__creator=person, thread__pruned_at=None)
    return own.order_by("created_at").values_list("thread", flat=True).last()


def is_among_latest(run: Run) -> bool:
    later = Run.objects.filter(thread=run.thread_id, created_at__gt=run.created_at)
    return later[:TURNS].count() < TURNS


def turns(thread: Thread, until: UUID | None) -> Turns:
    """The latest, or those up to the run `until`."""
    found, later = _briefly(thread.runs.all()), []
    if until:
        last = thread.runs.filter(pk=until).values_list("created_at", flat=True).first()
        if last is None:
            raise NotFound("This thread has no such turn.")
        found = found.filter(created_at__lte=last)
        after = thread.runs.filter(created_at__gt=last).order_by("created_at")
        later = list(after.values_list("pk", flat=True)[:TURNS])
    runs = list(found.order_by("-created_at")[: TURNS + 1])
    return Turns(
        runs=runs[:TURNS][::-1],
        earlier=runs[TURNS].pk if len(runs) > TURNS else None,
        later=later[-1] if later else None,
    )


def current(thread: Thread) -> Run | None:
    """The run whose turn it is."""
    return _briefly(thread.runs.exclude(status__in=ENDED)).order_by("created_at").first()


def _briefly(runs: QuerySet[Run]) -> QuerySet[Run]:
    """With the `last_entry` and the `last_message`, by which a page knows that it has new steps."""
    steps = AuditEntry.objects.exclude(action__in=ABOUT_SIGHTINGS)
    entries = steps.filter(run_id=OuterRef("pk")).order_by("-seq")
    messages = Message.objects.filter(run=OuterRef("pk")).order_by("-created_at")
    brief = runs.defer("input", "output", "trace", "error", "config", "context")
    return progress.with_lease(brief).annotate(
        last_entry=Subquery(entries.values("seq")[:1]),
        last_message=Subquery(messages.values("pk")[:1]),
    )


def replies(runs: list[Run], most: int) -> list[Row]:
    """The latest `most` of each run, without those of subagents.

    A graph may leave all talk to its subgraphs, so a run's last word counts wherever it was said.
    """
    said = Message.objects.filter(role="ai").exclude(text="", attachments=[])
    finished = said.filter(run__in=[run for run in runs if run.status == RunStatus.SUCCEEDED])
    last_words = finished.order_by("run", "-created_at").distinct("run").values("pk")
    return _latest(said.filter(Q(namespace="") | Q(pk__in=last_words), run__in=runs), most)


def decisions(runs: list[Run], most: int) -> list[Row]:
    """The latest `most` closed reviews of each run, without those that a grant approved."""
    asked = Review.objects.filter(run__in=runs, grant=None)
    return _latest(asked.exclude(status=ReviewStatus.PENDING), most)


def _latest(rows: QuerySet[Any], most: int) -> list[Row]:
    """Postgres's `xmin` names the last transaction that wrote a row."""
    numbered = rows.annotate(
        written_by=RawSQL(f"{rows.model._meta.db_table}.xmin::text", []),
        age=Window(RowNumber(), partition_by=F("run"), order_by="-created_at"),
    )
    found = numbered.filter(age__lte=most).values_list("pk", "run", "created_at", "written_by")
    return [Row(*row) for row in found]


def open_or_among(runs: list[Run], ids: Collection[UUID]) -> list[UUID]:
    """Their pending reviews, and those of their reviews that have one of these ids."""
    found = Review.objects.filter(Q(status=ReviewStatus.PENDING) | Q(pk__in=ids), run__in=runs)
    return list(found.values_list("pk", flat=True))


def calls(runs: list[Run]) -> defaultdict[UUID, list[Calls]]:
    """By run, with the tool that it called most first."""
    groups = Effect.objects.filter(run__in=runs).values_list("run", "tool")
    counted = groups.annotate(
        made=Count("pk"),
        failed=Count("pk", filter=Q(status=EffectStatus.FAILED)),
        unknown=Count("pk", filter=Q(status=EffectStatus.UNKNOWN)),
    )
    found = defaultdict(list)
    for run_id, *counts in counted.order_by("-made", "tool"):
        found[run_id].append(Calls(*counts))
    return found


def cancel_requests(runs: list[Run]) -> dict[UUID | None, AuditEntry]:
    asked = AuditEntry.objects.filter(
        run_id__in=[run.pk for run in runs], action="run.cancel_requested"
    )
    return {entry.run_id: entry for entry in asked}
