"""How a web process gets vectors: only an executor may run the project's embedding function."""

import dataclasses
import time
from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction
from django.db.models.functions import Now

from interlock.database import prepared
from interlock.models import EmbeddingRequest, StoreIndex
from interlock.protocol import embedding
from interlock.protocol.embedding import Embedded, Vector, Wanted
from interlock.protocol.errors import Conflict, Refusal
from interlock.runs import agents

CHANNEL = "interlock_embed"
_BATCH = 32
# Longer than the function may take, so that its own error is the one that is shown.
_WAIT_SECONDS = embedding.SECONDS + 10


class NotEmbedded(Refusal):
    status = 503


@transaction.atomic
def publish(names: list[str], problem: str | None) -> None:
    """What a worker found for its agents. None means that their project has no index."""
    if problem is None:
        StoreIndex.objects.filter(agent__in=names).delete()
        return
    StoreIndex.objects.bulk_create(
        [StoreIndex(agent=name, problem=problem) for name in sorted(names)],
        update_conflicts=True,
        unique_fields=["agent"],
        update_fields=["problem", "published_at"],
    )


def current_index() -> StoreIndex | None:
    """That of the agents on offer. While no worker runs, the one that was published last."""
    found = StoreIndex.objects.order_by("-published_at")
    offered = list(agents.offered().values_list("name", flat=True))
    return (found.filter(agent__in=offered) if offered else found).first()


def for_query(query: str) -> Vector:
    if (index := current_index()) is None:
        raise Conflict('A query needs a "store.index" in langgraph.json. Add one, or only filter.')
    if index.problem:
        raise Conflict(index.problem)
    [vector] = _ask(Wanted(query=query)).values()
    return vector


def for_item(wanted: Wanted) -> dict[str, Vector]:
    index = current_index()
    return _ask(wanted) if index and not index.problem else {}


def _ask(wanted: Wanted) -> dict[str, Vector]:
    """Waits for the answer, so never call it in a transaction."""
    indexed = list(StoreIndex.objects.values_list("agent", flat=True))
    if not agents.ready_workers().filter(agents__overlap=indexed).exists():
        raise NotEmbedded("No worker is running to embed this. Start `interlock worker`.")
    made = EmbeddingRequest.objects.create(wanted=dataclasses.asdict(wanted))
    prepared.execute(f"NOTIFY {CHANNEL}")
    request, began = EmbeddingRequest.objects.filter(pk=made.pk), time.monotonic()
    try:
        while (answer := request.values_list("answer", flat=True).first()) is None:
            if (waited := time.monotonic() - began) > _WAIT_SECONDS:
                raise NotEmbedded(f"No worker embedded this in {_WAIT_SECONDS} s. Try again.")
            # Back to the pool: others need it meanwhile.
            connection.close()
            time.sleep(min(0.01 + waited / 10, 0.25))
    finally:
        request.delete()
    if answer["error"]:
        raise NotEmbedded(answer["error"])
    return dict(answer["vectors"])


@transaction.atomic
def claim() -> dict[UUID, Wanted]:
    waiting = EmbeddingRequest.objects.select_for_update(skip_locked=True).filter(claimed=False)
    taken = dict(waiting.order_by("created_at").values_list("pk", "wanted")[:_BATCH])
    EmbeddingRequest.objects.filter(pk__in=list(taken)).update(claimed=True)
    return {request_id: Wanted(**wanted) for request_id, wanted in taken.items()}


def answer(request_id: UUID, embedded: Embedded) -> None:
    EmbeddingRequest.objects.filter(pk=request_id).update(answer=dataclasses.asdict(embedded))


def forget_old() -> None:
    """Those whose web process died while it waited."""
    old = Now() - timedelta(seconds=2 * _WAIT_SECONDS)
    EmbeddingRequest.objects.filter(created_at__lt=old).delete()
