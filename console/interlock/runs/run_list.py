"""Runs and their effects."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import QuerySet

from interlock.accounts import access
from interlock.models import Effect, Person, Run
from interlock.protocol import values
from interlock.protocol.errors import NotFound
from interlock.protocol.states import ENDED, EffectStatus
from interlock.runs import progress

# A filter that stands for several statuses.
UNFINISHED = "unfinished"


def get_run(person: Person, run_id: UUID) -> Run:
    return _readable(person, Run.objects.all(), run_id)


def get_run_briefly(person: Person, run_id: UUID) -> Run:
    """Its long fields are read only if they are used."""
    brief = Run.objects.defer("input", "output", "trace", "error")
    return _readable(person, progress.with_lease(brief), run_id)


def _readable(person: Person, runs: QuerySet[Run], run_id: UUID) -> Run:
    run = runs.filter(pk=run_id).first()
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
    found = progress.with_lease(Run.objects.all())
    if wanted["status"] == UNFINISHED:
        found, wanted["status"] = found.exclude(status__in=ENDED), None
    return found.filter(
        access.readable(person), **{k: values.storable(str(v)) for k, v in wanted.items() if v}
    )


def list_effects(
    person: Person, *, run: UUID | None = None, status: str | None = None
) -> QuerySet[Effect]:
    wanted = {name: value for name, value in {"run": run, "status": status}.items() if value}
    return Effect.objects.filter(access.readable(person, "run__"), **wanted).defer("result")


def unknown_tools(runs: Iterable[Run]) -> dict[UUID, list[str]]:
    """For each of these runs that has any, the tool of each call whose outcome is unknown."""
    lost = Effect.objects.filter(run__in=[run.pk for run in runs], status=EffectStatus.UNKNOWN)
    tools: dict[UUID, list[str]] = {}
    for run_id, tool in lost.order_by("created_at").values_list("run", "tool"):
        tools.setdefault(run_id, []).append(tool)
    return tools
