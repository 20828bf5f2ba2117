"""A card as it was shown: named parts, each a list of blocks that hold its very words."""

from typing import NamedTuple, TypeAlias

from interlock.protocol.values import Json

# From the top of a card down.
PARTS = ("call", "preview", "reason", "conversation", "terms", "edit", "warnings", "comments")
# Pruning a thread deletes these, as it deletes the rows that they were made from.
PRUNED = ("preview", "conversation", "comments")


class Block(NamedTuple):
    """Stored as a list. `kind` says how `data` is laid out, and `at` is a time in Unix seconds."""

    kind: str
    text: str = ""
    data: Json = None
    at: int | None = None


Parts: TypeAlias = dict[str, list[Block]]
