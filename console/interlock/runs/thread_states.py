"""A thread's state at each step, for a caller who has been allowed to read the thread."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import F, Q, QuerySet, Subquery

from interlock.database import prepared
from interlock.governance.masks import masked_values
from interlock.models import Batch, Leg, Run, Step
from interlock.protocol import changes, masks
from interlock.protocol.states import RunStatus
from interlock.protocol.values import Json

_BATCHES_AT_ONCE = 200


@dataclass(frozen=True)
class State:
    step: Step
    values: Json
    parent_id: str | None


def kept_steps(thread_id: UUID) -> QuerySet[Step]:
    """Those that were not rewound. A checkpoint has one for each attempt that came to it."""
    kept = Q(run__rewound_from=None) | Q(created_at__lt=F("run__rewound_from"))
    return Step.objects.filter(kept, thread=thread_id).defer("state")


def steps_of(thread_id: UUID) -> QuerySet[Step]:
    """Newest first, and one for each checkpoint. Ids rise with time."""
    return kept_steps(thread_id).order_by("-checkpoint_id", "-seq").distinct("checkpoint_id")


def states(thread_id: UUID, steps: QuerySet[Step], limit: int) -> list[State]:
    found = list(steps[: limit + 1])
    wanted = {step.seq: step for step in found[:limit]}
    if not wanted:
        return []
    rows = Step.objects.filter(thread=thread_id)
    start = rows.filter(whole=True, seq__lte=min(wanted)).order_by("-seq").values("seq")[:1]
    chain = rows.filter(seq__gte=Subquery(start), seq__lte=max(wanted)).order_by("seq")
    current: Json = None
    values = {}
    for seq, whole, state in chain.values_list("seq", "whole", "state"):
        current = state if whole else changes.applied(current, state)
        if seq in wanted:
            values[seq] = current
    shown = hidden(thread_id, [values[seq] for seq in wanted])
    parents = [*(step.checkpoint_id for step in found[1:]), None]
    return [State(*each) for each in zip(wanted.values(), shown, parents, strict=False)]


@prepared.query
def _since_whole(thread_id: UUID, until: datetime) -> QuerySet[Step, tuple[bool, Json]]:
    steps = Step.objects.filter(thread=thread_id, created_at__lte=until)
    start = steps.filter(whole=True).order_by("-seq").values("seq")[:1]
    return steps.filter(seq__gte=Subquery(start)).order_by("seq").values_list("whole", "state")


def values_at(thread_id: UUID, moment: datetime) -> Json:
    current: Json = {}
    for whole, state in _since_whole(thread_id, moment):
        current = state if whole else changes.applied(current, state)
    return hidden(thread_id, current)


def latest_values(thread_id: UUID) -> Json:
    if found := states(thread_id, steps_of(thread_id), 1):
        return found[0].values
    # Runs from before steps were kept left only their output.
    done = Run.objects.filter(thread=thread_id, status=RunStatus.SUCCEEDED, rewound_from=None)
    return done.order_by("created_at").values_list("output", flat=True).last() or {}


@prepared.query
def _batches(leg_id: UUID, seq: int) -> QuerySet[Batch, tuple[int, list[Json]]]:
    batches = Batch.objects.filter(leg=leg_id, seq__gte=seq).order_by("seq")
    return batches.values_list("seq", "events")[:_BATCHES_AT_ONCE]


def events_after(leg: Leg, seq: int) -> list[tuple[int, list[Json]]]:
    found = _batches(leg.pk, seq)
    if found and leg.run.masks:
        shown = hidden(leg.run.thread_id, [[data for _, data in events] for _, events in found])
        for (_, events), datas in zip(found, shown, strict=True):
            events[:] = [[name, data] for (name, _), data in zip(events, datas, strict=True)]
    return found


def hidden(thread_id: UUID, value: Json) -> Json:
    found = masked_values.of_thread(thread_id)
    if found.known:
        for each in Run.objects.filter(thread=thread_id).values_list("masks", flat=True):
            found.names |= masks.names_in(each)
    return found.hide(value)
