"""Putting and deleting items."""

import json
from typing import Literal

from django.db import connection, transaction

from interlock.audit import trail
from interlock.governance.masks import masked_values
from interlock.models import Person, StoreWriter
from interlock.protocol import masks, values
from interlock.protocol.embedding import Wanted
from interlock.protocol.errors import Invalid
from interlock.protocol.states import Owner
from interlock.protocol.values import Json
from interlock.runs.store import embeddings, masking, namespaces

_PUT = """
INSERT INTO store (prefix, key, value) VALUES (%s, %s, %s::jsonb)
ON CONFLICT (prefix, key) DO UPDATE
SET value = excluded.value, updated_at = now(), expires_at = NULL, ttl_minutes = NULL
"""
_PUT_VECTOR = """
INSERT INTO store_vectors (prefix, key, field_name, embedding) VALUES (%s, %s, %s, %s::vector)
"""
# A field's name is indexed along with the item's namespace and key.
_LONGEST_FIELD = 150


def put(
    *,
    person: Person,
    namespace: list[str],
    key: str,
    value: dict[str, Json],
    index: Literal[False] | list[str] | None = None,
) -> None:
    """`index` names the fields to embed, if not those of the project. False embeds none."""
    namespaces.require_write(person, namespace)
    namespaces.check_place(namespace, key)
    try:
        values.check(value, allow_nul=False)
    except Invalid as error:
        raise Invalid.at({"value": error.message}) from None
    # It would replace the real value, or a worker would put that in its place.
    masks.refuse_placeholders("value", value)
    if any(len(field) > _LONGEST_FIELD or not values.is_one_line(field) for field in index or ()):
        raise Invalid.at({"index": f"A field is one line of up to {_LONGEST_FIELD} characters."})
    vectors = {} if index is False else embeddings.for_item(Wanted(value=value, fields=index))
    prefix = ".".join(namespace)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(_PUT, [prefix, key, json.dumps(value)])
        for field, vector in vectors.items():
            cursor.execute(_PUT_VECTOR, [prefix, key, field, json.dumps(vector)])
        StoreWriter.objects.filter(prefix=prefix, key=key).delete()
        StoreWriter.objects.create(prefix=prefix, key=key, thread_id=None)
        # As with a run's input, a call may later show that a part of it is secret.
        shown = masked_values.stand_in(value) if masking.masked_names() else value
        _record("store.put", person, namespace=namespace, key=key, value=shown)


@transaction.atomic
def delete(*, person: Person, namespace: list[str], key: str) -> None:
    """Deleting what is not there is harmless, and is not recorded."""
    namespaces.require_write(person, namespace)
    namespaces.check_place(namespace, key)
    prefix = ".".join(namespace)
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM store WHERE prefix = %s AND key = %s", [prefix, key])
        if cursor.rowcount:
            StoreWriter.objects.filter(prefix=prefix, key=key).delete()
            _record("store.deleted", person, namespace=namespace, key=key)


def _record(action: str, person: Person, **detail: object) -> None:
    trail.record(action, owner=Owner.HUMAN, actor=person.username, detail=detail)
