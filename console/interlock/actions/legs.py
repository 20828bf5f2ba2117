"""Keeps a run's legs in step with its status, and their stream events for a while."""

import dataclasses
from dataclasses import dataclass, field
from datetime import timedelta

from django.db.models.functions import Now

from interlock import live
from interlock.models import Batch, Leg, Run
from interlock.protocol.states import ENDED, RunStatus
from interlock.protocol.values import Json

# Long enough for any reconnect. Later, a stream gives only the leg's result.
_EVENTS_KEPT = timedelta(hours=1)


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
    Leg.objects.create(pk=run.pk, run=run, **dataclasses.asdict(following))


def follow(run: Run, previous: str) -> None:
    """After a change of status. A decision made elsewhere opens a leg like the one before."""
    if run.status in (RunStatus.WAITING, *ENDED):
        run.legs.filter(ended_at=None).update(ended_at=run.status_at, ending=run.status)
        live.leg_changed(run.pk)
    elif previous == RunStatus.WAITING:
        last = run.legs.order_by("created_at").last()
        modes, subgraphs = (last.stream_modes, last.stream_subgraphs) if last else ([], False)
        Leg.objects.create(run=run, stream_modes=modes, stream_subgraphs=subgraphs)


def after_resume(run: Run, following: Following) -> Leg:
    """Where the run waits for more decisions or has ended, the leg is over at once."""
    fields = dataclasses.asdict(following)
    if run.legs.filter(ended_at=None).update(**fields):
        return run.legs.get(ended_at=None)
    made = Leg.objects.create(run=run, ended_at=Now(), ending=run.status, **fields)
    return run.legs.get(pk=made.pk)


def forget_old_events() -> None:
    Batch.objects.filter(created_at__lt=Now() - _EVENTS_KEPT).delete()
