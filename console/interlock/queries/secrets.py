from uuid import UUID

from django.utils.crypto import salted_hmac

from interlock.models import Secret
from interlock.protocol.masks import Secrets


def of_thread(thread_id: UUID) -> Secrets:
    known = Secret.objects.filter(thread=thread_id).values_list("placeholder", "value")
    return Secrets(salted_hmac("interlock.masks", "", algorithm="sha256").digest(), dict(known))
