"""Runs and their effects."""

from uuid import UUID

from django.db.models import QuerySet

from interlock import access
from interlock.models import Effect, Person, Run
from interlock.protocol import values
from interlock.protocol.errors import NotFound
from interlock.protocol.states import ENDED

# A filter that stands for several statuses.
UNFINISHED = "unfinished"


def get_run(person: Person, run_id: UUID) -> Run:
    run = Run.objects.filter(pk=run_id).first()
    if run is None:
        raise NotFound(f"There is no run {run_id}.")
    access.require(access.may_read(person, run), "this run is somebody else's")
    return run


def list_runs(
    person: Person,
    *,
    thread: UUID | None = None,
    status: str | None = None,
    agent: str | None = None,
) -> QuerySet[Run]:
    wanted = {"thread": thread, "status": status, "agent": agent}
    found = Run.objects.all()
    if wanted["status"] == UNFINISHED:
        found, wanted["status"] = found.exclude(status__in=ENDED), None
    return found.filter(
        access.readable(person), **{k: values.storable(str(v)) for k, v in wanted.items() if v}
    )


def list_effects(person: Person, *, run: UUID | None = None) -> QuerySet[Effect]:
    effects = Effect.objects.filter(access.readable(person, "run__")).defer("result")
    return effects.filter(run=run) if run else effects
