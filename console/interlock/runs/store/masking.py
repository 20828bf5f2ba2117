"""Masks what agents have put into the store, as it is read.

An item is masked with the secrets of the threads that wrote it. With everybody's, a person could
put guesses into an item of their own, and see which of them come back masked.
"""

import json
from uuid import UUID

from django.db import connection

from interlock.governance.masks import masked_values
from interlock.models import Agent, Secret, StoreWriter
from interlock.protocol import masks
from interlock.protocol.values import Json


class Masker:
    """For the items of one answer."""

    def __init__(self) -> None:
        self._names = masked_names()
        kept = StoreWriter.objects.exclude(secrets={})
        self.has_secrets = Secret.objects.exists() or kept.exists()
        self._of_all_threads: masks.Secrets | None = None

    def hide(self, prefix: str, key: str, value: Json) -> Json:
        if not self.has_secrets:
            return value
        writers = list(StoreWriter.objects.filter(prefix=prefix, key=key))
        if not writers:
            # It is older than the masks, or than the note of who wrote it.
            if self._of_all_threads is None:
                known = Secret.objects.values_list("placeholder", "value").distinct()
                self._of_all_threads = _secrets(dict(known), self._names)
            return self._of_all_threads.hide(value)
        of_threads = Secret.objects.filter(thread__in=[each.thread_id for each in writers])
        found = dict(of_threads.values_list("placeholder", "value"))
        # Read again: a thread may have been pruned between the two queries.
        for kept in StoreWriter.objects.filter(prefix=prefix, key=key):
            found |= kept.secrets
        return _secrets(found, self._names).hide(value)


def masked_names() -> set[str]:
    """The names of the masked arguments of all agents, since they share the store."""
    return {
        name
        for each in Agent.objects.values_list("masks", flat=True)
        for name in masks.names_in(each)
    }


def _secrets(known: dict[str, Json], names: set[str]) -> masks.Secrets:
    found = masked_values.of_thread(UUID(int=0))
    found.known, found.names = known, names
    return found


def keep_secrets(thread_id: UUID) -> None:
    """Before a thread's secrets are deleted: the items that it wrote stay, and stay masked."""
    found = masked_values.of_thread(thread_id)
    if not found.known:
        return
    found.names = masked_names()
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT id, value::text FROM interlock_storewriter JOIN store USING (prefix, key) "
            "WHERE thread_id = %s",
            [thread_id],
        )
        written = cursor.fetchall()
    for writer_id, text in written:
        held = masks.placeholders(found.hide(json.loads(text))) & found.known.keys()
        kept = {placeholder: found.known[placeholder] for placeholder in held}
        StoreWriter.objects.filter(pk=writer_id).update(secrets=kept)
