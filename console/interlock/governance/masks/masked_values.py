import functools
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


def of_run(run: Run) -> Secrets:
    """Those of its thread. A run without masks adds none while it holds the thread's lock."""
    return of_thread(run.thread_id) if run.masks or run.has_secrets else Secrets(_key(), {})


def digest(value: Json) -> str:
    """Keyed, so that it gives no secret in the value away."""
    return Secrets(_key(), {}).digest(value)


@functools.cache
def _key() -> bytes:
    return salted_hmac("interlock.masks", "", algorithm="sha256").digest()
