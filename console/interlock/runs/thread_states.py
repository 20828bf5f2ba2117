"""A thread's state at each step, for a caller who has been allowed to read the thread."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import F, OuterRef, Q, QuerySet, Subquery

from interlock.database import prepared
from interlock.governance.masks import masked_values
from interlock.models import Batch, Leg, Run, Step, Thread
from interlock.protocol import changes, masks
from interlock.protocol.masks import Secrets
from interlock.protocol.pieces import Reference
from interlock.protocol.states import RunStatus
from interlock.protocol.values import Json
from interlock.runs import large_values, long_texts

_BATCHES_AT_ONCE = 200
_KEPT = Q(run__rewound_from=None) | Q(created_at__lt=F("run__rewound_from"))


@dataclass(frozen=True)
class State:
    step: Step
    values: Json
    parent_id: str | None


def kept_steps(thread_id: UUID) -> QuerySet[Step]:
    """Those that were not rewound. A checkpoint has one for each attempt that came to it."""
    return Step.objects.filter(_KEPT, thread=thread_id).defer("state")


def steps_of(thread_id: UUID) -> QuerySet[Step]:
    """Newest first, and one for each checkpoint. Ids rise with time."""
    return kept_steps(thread_id).order_by("-checkpoint_id", "-seq").distinct("checkpoint_id")


def states(thread_id: UUID, steps: QuerySet[Step], limit: int) -> list[State]:
    found = list(steps.defer(None)[: limit + 1])
    shown = hidden(thread_id, _values_of(found[:limit]))
    parents = [*(step.checkpoint_id for step in found[1:]), None]
    return [State(*each) for each in zip(found, shown, parents, strict=False)]


def _values_of(steps: list[Step]) -> list[Json]:
    changed = _from_changes([step for step in steps if not step.whole])
    return large_values.each_whole(
        (step.thread_id, step.state if step.whole else changed[step.seq]) for step in steps
    )


def _from_changes(steps: list[Step]) -> dict[int, Json]:
    """By `seq`: the states of steps that an earlier release has stored as changes."""
    chains, wanted = Q(pk=None), {step.seq for step in steps}
    for thread_id in {step.thread_id for step in steps}:
        own = [step.seq for step in steps if step.thread_id == thread_id]
        wholes = Step.objects.filter(thread=thread_id, whole=True, seq__lte=min(own))
        start = Subquery(wholes.order_by("-seq").values("seq")[:1])
        chains |= Q(thread=thread_id, seq__gte=start, seq__lte=max(own))
    rows = Step.objects.filter(chains).order_by("thread", "seq") if steps else Step.objects.none()
    current: Json = None
    found = {}
    for seq, whole, state in rows.values_list("seq", "whole", "state"):
        current = state if whole else changes.applied(current, state)
        if seq in wanted:
            found[seq] = current
    return found


@prepared.query
def _last_until(thread_id: UUID, moment: datetime) -> QuerySet[Step]:
    return Step.objects.filter(thread=thread_id, created_at__lte=moment).order_by("-seq")[:1]


def values_at(thread_id: UUID, moment: datetime) -> Json:
    steps = _last_until(thread_id, moment)
    return hidden(thread_id, _values_of(steps)[0]) if steps else {}


def heads(thread_ids: Collection[UUID]) -> dict[UUID, Step]:
    """The latest step of each of these threads that has any."""
    latest = Step.objects.filter(_KEPT, thread=OuterRef("pk")).order_by("-checkpoint_id", "-seq")
    found = Thread.objects.filter(pk__in=thread_ids).values_list(Subquery(latest.values("pk")[:1]))
    return {step.thread_id: step for step in Step.objects.filter(pk__in=found)}


def latest_values(thread_id: UUID) -> Json:
    return latest_values_of([thread_id])[thread_id]


def latest_values_of(thread_ids: Collection[UUID]) -> dict[UUID, Json]:
    steps = heads(thread_ids)
    values = dict(zip(steps, _values_of([*steps.values()]), strict=True))
    for thread_id, secrets in _secrets_of(steps).items():
        values[thread_id] = secrets.hide(values[thread_id])
    # Runs from before steps were kept left only their output.
    without = [each for each in thread_ids if each not in steps]
    done = Run.objects.filter(thread__in=without, status=RunStatus.SUCCEEDED, rewound_from=None)
    last = list(done.order_by("thread", "-created_at").distinct("thread").only("thread", "output"))
    for run, output in zip(last, long_texts.outputs_of(last), strict=True):
        values[run.thread_id] = output or {}
    return {each: values.get(each, {}) for each in thread_ids}


def values_of_subgraph(thread_id: UUID, subgraph: Json) -> Json:
    """Of a subgraph that waits in one of a step's tasks."""
    kept = _referred(subgraph["digest"]) if "digest" in subgraph else subgraph["values"]
    return hidden(thread_id, large_values.whole(thread_id, kept))


@prepared.query
def _batches(leg_id: UUID, seq: int) -> QuerySet[Batch, tuple[int, list[Json]]]:
    batches = Batch.objects.filter(leg=leg_id, seq__gte=seq).order_by("seq")
    return batches.values_list("seq", "events")[:_BATCHES_AT_ONCE]


def events_after(leg: Leg, seq: int) -> list[tuple[int, list[Json]]]:
    """Batches from this one on, up to the first with a large event. Call again for more."""
    found = []
    for batch in _batches(leg.pk, seq):
        found.append(batch)
        if any(digest for _, _, *digest in batch[1]):
            break
    thread_id = leg.run.thread_id
    shown = large_values.each_whole(
        (thread_id, _referred(*digest) if digest else data)
        for _, events in found
        for _, data, *digest in events
    )
    datas = iter(hidden(thread_id, shown) if shown and leg.run.masks else shown)
    return [(seq, [[name, next(datas)] for name, *_ in events]) for seq, events in found]


def _referred(digest: str) -> Reference:
    return Reference(bytes.fromhex(digest))


def hidden(thread_id: UUID, value: Json) -> Json:
    secrets = _secrets_of([thread_id]).get(thread_id)
    return secrets.hide(value) if secrets else value


def _secrets_of(thread_ids: Collection[UUID]) -> dict[UUID, Secrets]:
    found = masked_values.of_threads(thread_ids)
    for thread_id, own in Run.objects.filter(thread__in=found).values_list("thread", "masks"):
        found[thread_id].names |= masks.names_in(own)
    return found
