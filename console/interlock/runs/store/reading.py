"""Getting and searching items, and listing namespaces."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from django.db import connection

from interlock.accounts import access
from interlock.models import Person
from interlock.protocol import values
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json
from interlock.runs.store import embeddings, namespaces
from interlock.runs.store.masking import Masker

_COLUMNS = "prefix, key, value::text, store.created_at, store.updated_at"
_ORDERINGS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_EQUALITIES = {"$eq": "=", "$ne": "<>"}
_BATCH = 200

# SQL, and the values of its parameters.
Condition = tuple[str, list[Any]]


@dataclass(frozen=True)
class Item:
    namespace: list[str]
    key: str
    value: Json
    created_at: datetime
    updated_at: datetime
    # The cosine similarity of its nearest field to a search's query.
    score: float | None = None


def get(person: Person, namespace: list[str], key: str) -> Item | None:
    namespaces.require_read(person, namespace)
    namespaces.check_place(namespace, key)
    query = f"SELECT {_COLUMNS} FROM store WHERE prefix = %s AND key = %s"
    found = _items(query, [".".join(namespace), key])
    return _masked(found, Masker())[0] if found else None


def search(
    person: Person,
    prefix: list[str],
    *,
    filter: dict[str, Json],
    query: str,
    limit: int,
    offset: int,
) -> list[Item]:
    """The nearest to the query first, or without one the latest."""
    namespaces.check_labels("namespace_prefix", prefix)
    values.check([filter, query], allow_nul=False)
    where, params = _all_of([_under(namespaces.readable_part(person, prefix)), *_filters(filter)])
    if query:
        vector = embeddings.for_query(query)
        # A vector of zeros has no direction, and Postgres sorts its NaN above every number.
        statement = f"""
            SELECT {_COLUMNS}, max(nullif(1 - (embedding <=> %s::vector), 'NaN')) AS score
            FROM store JOIN store_vectors USING (prefix, key)
            WHERE vector_dims(embedding) = %s AND {where}
            GROUP BY store.prefix, store.key ORDER BY score DESC NULLS LAST, prefix, key
        """
        params = [json.dumps(vector), len(vector), *params]
    else:
        order = "updated_at DESC, prefix, key"
        statement = f"SELECT {_COLUMNS} FROM store WHERE {where} ORDER BY {order}"
    statement += " LIMIT %s OFFSET %s"
    masker = Masker()
    if masker.has_secrets and (filter or query):
        # Whether an item matches, or how well, would tell something about its masked value.
        plain = (
            item
            for batch in _batches(statement, params)
            for item, shown in zip(batch, _masked(batch, masker), strict=True)
            if shown == item
        )
        return list(itertools.islice(plain, offset, offset + limit))
    return _masked(_items(statement, [*params, limit, offset]), masker)


def list_namespaces(
    person: Person,
    *,
    prefix: list[str],
    suffix: list[str],
    max_depth: int | None,
    limit: int,
    offset: int,
) -> list[list[str]]:
    """In `prefix` and `suffix`, "*" stands for any one label."""
    namespaces.check_labels("prefix", prefix)
    namespaces.check_labels("suffix", suffix)
    conditions: list[Condition] = [("cardinality(labels) >= %s", [max(len(prefix), len(suffix))])]
    if not access.may_read_store(person):
        conditions.append(_under(namespaces.readable_part(person, [])))
    for place, label in enumerate(prefix, 1):
        if label != "*":
            conditions.append(("labels[%s] = %s", [place, label]))
    for place, label in enumerate(reversed(suffix)):
        if label != "*":
            conditions.append(("labels[cardinality(labels) - %s] = %s", [place, label]))
    where, params = _all_of(conditions)
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT DISTINCT labels[:coalesce(%s::int, cardinality(labels))] "
            f"FROM store, string_to_array(prefix, '.') AS labels WHERE {where} "
            "ORDER BY 1 LIMIT %s OFFSET %s",
            [max_depth, *params, limit, offset],
        )
        return [labels for (labels,) in cursor.fetchall()]


def _under(prefix: list[str]) -> Condition:
    if not prefix:
        return "true", []
    text = ".".join(prefix)
    return "prefix = %s OR prefix LIKE %s", [text, f"{connection.ops.prep_for_like_query(text)}.%"]


def _filters(filter: dict[str, Json]) -> Iterator[Condition]:
    for name, wanted in filter.items():
        has_operators = isinstance(wanted, dict) and any(key.startswith("$") for key in wanted)
        for operator, operand in wanted.items() if has_operators else [("$eq", wanted)]:
            pair = [name, json.dumps(operand)]
            if sign := _EQUALITIES.get(operator):
                yield f"value -> %s::text {sign} %s::jsonb", pair
            elif sign := _ORDERINGS.get(operator):
                yield "jsonb_typeof(value -> %s::text) = jsonb_typeof(%s::jsonb)", pair
                yield f"value -> %s::text {sign} %s::jsonb", pair
            else:
                known = ", ".join([*_EQUALITIES, *_ORDERINGS])
                raise Invalid.at({f"filter.{name}": f"{operator!r} is not one of: {known}."})


def _all_of(conditions: list[Condition]) -> Condition:
    where = " AND ".join(f"({text})" for text, _ in conditions)
    return where, [param for _, params in conditions for param in params]


def _batches(statement: str, params: list[Any]) -> Iterator[list[Item]]:
    for offset in itertools.count(0, _BATCH):
        yield (batch := _items(statement, [*params, _BATCH, offset]))
        if len(batch) < _BATCH:
            return


def _items(statement: str, params: list[Any]) -> list[Item]:
    with connection.cursor() as cursor:
        cursor.execute(statement, params)
        return [
            Item(prefix.split("."), key, json.loads(value), *rest)
            for prefix, key, value, *rest in cursor.fetchall()
        ]


def _masked(items: list[Item], masker: Masker) -> list[Item]:
    places = {(".".join(item.namespace), item.key): item for item in items}
    shown = masker.hide({place: item.value for place, item in places.items()})
    return [replace(item, value=shown[place]) for place, item in places.items()]
