from uuid import UUID

from django.utils.crypto import salted_hmac

from interlock.models import Secret
from interlock.protocol.masks import Secrets
from interlock.protocol.values import Json


def of_thread(thread_id: UUID) -> Secrets:
    known = Secret.objects.filter(thread=thread_id).values_list("placeholder", "value")
    return Secrets(_key(), dict(known))


def digest(value: Json) -> str:
    """Keyed, so that it gives no secret in the value away."""
    return Secrets(_key(), {}).digest(value)


def _key() -> bytes:
    return salted_hmac("interlock.masks", "", algorithm="sha256").digest()
