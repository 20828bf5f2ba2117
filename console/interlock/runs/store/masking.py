"""Masks what agents have put into the store, as it is read.

An item is masked with the secrets of the threads that wrote it. With everybody's, a person could
put guesses into an item of their own, and see which of them come back masked.
"""

import copy
import json
from collections.abc import Collection
from functools import cached_property
from uuid import UUID

from django.db import connection

from interlock.governance.masks import masked_values
from interlock.models import Agent, Secret, StoreWriter
from interlock.protocol import masks
from interlock.protocol.values import Json

# An item's namespace, with dots between its labels, and its key.
Place = tuple[str, str]


class Masker:
    """For the items of one answer."""

    def __init__(self) -> None:
        self._names = masked_names()
        kept = StoreWriter.objects.exclude(secrets={})
        self.has_secrets = Secret.objects.exists() or kept.exists()

    def hide(self, values: dict[Place, Json]) -> dict[Place, Json]:
        """In the same few queries, however many items there are."""
        if not (self.has_secrets and values):
            return values
        writers = _writers(values)
        threads = {each.thread_id for of_item in writers.values() for each in of_item}
        of_thread: dict[UUID | None, dict[str, Json]] = {}
        rows = Secret.objects.filter(thread__in=threads)
        for thread_id, placeholder, value in rows.values_list("thread", "placeholder", "value"):
            of_thread.setdefault(thread_id, {})[placeholder] = value
        # Read again: a thread may have been pruned between the two queries.
        kept = _writers(values)

        def secrets_of(place: Place) -> masks.Secrets:
            if place not in writers:
                # It is older than the masks, or than the note of who wrote it.
                return self._of_all_threads
            found: dict[str, Json] = {}
            for writer in writers[place]:
                found |= of_thread.get(writer.thread_id, {})
            for writer in kept.get(place, []):
                found |= writer.secrets
            return self._secrets(found)

        return {place: secrets_of(place).hide(value) for place, value in values.items()}

    @cached_property
    def _of_all_threads(self) -> masks.Secrets:
        known = Secret.objects.values_list("placeholder", "value").distinct()
        return self._secrets(dict(known))

    def _secrets(self, known: dict[str, Json]) -> masks.Secrets:
        found = copy.copy(self._without_secrets)
        found.known, found.names = known, self._names
        return found

    @cached_property
    def _without_secrets(self) -> masks.Secrets:
        return masked_values.of_thread(UUID(int=0))


def _writers(places: Collection[Place]) -> dict[Place, list[StoreWriter]]:
    found: dict[Place, list[StoreWriter]] = {}
    for writer in StoreWriter.objects.raw(
        "SELECT interlock_storewriter.* FROM interlock_storewriter "
        "JOIN unnest(%s::text[], %s::text[]) AS wanted (prefix, key) USING (prefix, key)",
        [[prefix for prefix, _ in places], [key for _, key in places]],
    ):
        found.setdefault((writer.prefix, writer.key), []).append(writer)
    return found


def masked_names() -> set[str]:
    """The names of the masked arguments of all agents, since they share the store."""
    return {
        name
        for each in Agent.objects.values_list("masks", flat=True)
        for name in masks.names_in(each)
    }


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
