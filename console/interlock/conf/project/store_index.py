"""Reads the `store.index` of a `langgraph.json`."""

from interlock.protocol.embedding import Index
from interlock.protocol.values import Json

WITHOUT = "Until then, a search of the store filters, and cannot rank by a query."
# pgvector's limit.
_MOST_DIMS = 16_000


def read(document: dict[str, Json]) -> tuple[Index | None, list[str]]:
    """The index, or a warning that says why it cannot be used."""
    store = document.get("store")
    given = store.get("index") if isinstance(store, dict) else None
    if not given:
        return None, []
    match given:
        case {"embed": str(embed), "dims": int(dims), **rest} if embed and 0 < dims <= _MOST_DIMS:
            fields = rest.pop("fields", None) or ["$"]
            fields = [fields] if isinstance(fields, str) else fields
            if isinstance(fields, list) and all(isinstance(field, str) for field in fields):
                ignored = [
                    f'"store.index.{name}" is not supported, and is ignored.' for name in rest
                ]
                return Index(embed, dims, tuple(fields)), ignored
    return None, [
        f'"store.index" needs "embed" as a text and "dims" as a number up to {_MOST_DIMS:,}, and '
        f'may have "fields" as a list of texts. Correct it. {WITHOUT}'
    ]
