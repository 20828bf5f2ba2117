import functools
import json
from collections.abc import Collection
from uuid import UUID

from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from interlock.database import prepared
from interlock.models import Run, Secret
from interlock.protocol.masks import Secrets
from interlock.protocol.values import Json


@prepared.query
def _known(thread_id: UUID) -> QuerySet[Secret, tuple[str, Json]]:
    return Secret.objects.filter(thread=thread_id).values_list("placeholder", "value")


def of_thread(thread_id: UUID) -> Secrets:
    return Secrets(_key(), dict(_known(thread_id)))


def of_threads(thread_ids: Collection[UUID]) -> dict[UUID, Secrets]:
    """Of each of these threads that has any."""
    found: dict[UUID, Secrets] = {}
    for thread_id, placeholder, value in prepared.execute(
        "SELECT thread_id, placeholder, value FROM interlock_secret WHERE thread_id = ANY(%s)",
        [list(thread_ids)],
    ):
        found.setdefault(thread_id, Secrets(_key(), {})).known[placeholder] = json.loads(value)
    return found


def of_run(run: Run) -> Secrets:
    """Those of its thread. A run without masks adds none while it holds the thread's lock."""
    return of_thread(run.thread_id) if run.masks or run.has_secrets else Secrets(_key(), {})


def digest(value: Json) -> str:
    """Keyed, so that it gives no secret in the value away."""
    return Secrets(_key(), {}).digest(value)


def stand_in(value: Json) -> str:
    """What an audit entry holds in place of a value that a mask may cover."""
    return f"[digest:{digest(value)}]"


@functools.cache
def _key() -> bytes:
    return salted_hmac("interlock.masks", "", algorithm="sha256").digest()
