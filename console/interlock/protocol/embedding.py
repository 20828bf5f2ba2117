"""A project's `store.index`, and how a worker has an executor embed for the store's routes."""

from dataclasses import dataclass

from interlock.protocol.values import Json

# For one call of the embedding function.
SECONDS = 20

Vector = list[float]


@dataclass(frozen=True)
class Index:
    """`embed` is "provider:model", or names a function as a graph is named."""

    embed: str
    dims: int
    fields: tuple[str, ...] = ("$",)


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """A search's query, or else an item's value. Without `fields`, those of the index apply."""

    query: str | None = None
    value: Json = None
    fields: list[str] | None = None


@dataclass(frozen=True)
class Embedded:
    """The vectors by the names of their fields, or why there are none."""

    vectors: dict[str, Vector]
    error: str = ""


@dataclass(frozen=True)
class Embed:
    """The executor answers with a list that has an `Embedded` for each."""

    wanted: list[Wanted]
