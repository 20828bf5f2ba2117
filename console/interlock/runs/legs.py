"""Keeps a run's legs in step with its status, and their stream events for a while."""

from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock import live
from interlock.database import prepared
from interlock.models import Batch, Leg, Run
from interlock.protocol.states import ENDED, RunStatus
from interlock.protocol.values import Json

# Long enough for any reconnect. Later, a stream gives only the leg's result.
_EVENTS_KEPT = timedelta(hours=1)

# The ending of a leg whose client has asked for its run to be cancelled, and so expects no error.
_RESOLVED = "resolved"

# Opens a leg, or changes how its client follows it.
_save = prepared.Write("""
    INSERT INTO interlock_leg (
        id, run_id, stream_modes, stream_subgraphs, metadata, strategy, caller, caller_input, ending
    ) VALUES (
        %(id)s, %(run)s, %(stream_modes)s, %(stream_subgraphs)s, %(metadata)s, %(strategy)s,
        %(caller)s, %(caller_input)s, ''
    ) ON CONFLICT (id) DO UPDATE
    SET stream_modes = excluded.stream_modes, stream_subgraphs = excluded.stream_subgraphs,
        metadata = excluded.metadata, strategy = excluded.strategy, caller = excluded.caller,
        caller_input = excluded.caller_input
""")


@dataclass(frozen=True, kw_only=True)
class Following:
    """How a client wants to follow a leg."""

    stream_modes: list[str] = field(default_factory=list)
    stream_subgraphs: bool = False
    metadata: dict[str, Json] = field(default_factory=dict)
    strategy: str = "enqueue"
    caller: str = ""
    caller_input: str = ""


def open_first(run: Run, following: Following) -> None:
    _save(Leg(pk=run.pk, run=run, **vars(following)))


def follow(run: Run, previous: str) -> None:
    """After a change of status. A decision made elsewhere opens a leg like the one before."""
    if run.status in (RunStatus.WAITING, *ENDED):
        prepared.later(
            "UPDATE interlock_leg SET ended_at = %s, ending = %s "
            "WHERE run_id = %s AND ended_at IS NULL",
            [run.status_at, run.status, run.pk],
        )
        live.leg_changed(run.pk)
    elif previous == RunStatus.WAITING:
        last = latest(run)
        _save(Leg(run=run, stream_modes=last.stream_modes, stream_subgraphs=last.stream_subgraphs))


@prepared.query
def newest(run_id: UUID) -> QuerySet[Leg]:
    return Leg.objects.filter(run=run_id).order_by("-created_at")[:1]


def latest(run: Run) -> Leg:
    [leg] = newest(run.pk)
    leg.run = run
    return leg


def after_resume(run: Run, following: Following) -> Leg:
    """Where the run waits for more decisions or has ended, the leg is over at once."""
    leg = latest(run)
    if leg.ended_at:
        run.refresh_from_db(fields=["status"])
        leg = Leg.objects.create(run=run, ended_at=Now(), ending=run.status)
        leg.refresh_from_db(fields=["ended_at"])
    vars(leg).update(vars(following))
    _save(leg)
    return leg


def after_resolving(run: Run, following: Following) -> Leg:
    leg = Leg.objects.create(run=run, ended_at=Now(), ending=_RESOLVED, **vars(following))
    leg.refresh_from_db(fields=["ended_at"])
    return leg


def forget_old_events() -> None:
    Batch.objects.filter(created_at__lt=Now() - _EVENTS_KEPT).delete()
