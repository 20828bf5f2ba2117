"""Checkpoints whose large values are in pieces: see `protocol/pieces.py`."""

from collections import UserString
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import psycopg
from langgraph.checkpoint.base import ChannelVersions, Checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from psycopg.rows import tuple_row

from interlock.protocol import pieces
from interlock.protocol.pieces import Piece


class _LongText(UserString):
    """The checkpointer would copy a `str` into every checkpoint. This it stores like a list."""


def with_long_texts_apart(
    checkpoint: Checkpoint, new_versions: ChannelVersions
) -> tuple[Checkpoint, ChannelVersions]:
    versions = checkpoint["channel_versions"]
    long = {
        name: _LongText(value)
        for name, value in checkpoint["channel_values"].items()
        if type(value) is str and len(value) >= pieces.LARGE and name in versions
    }
    apart = checkpoint.copy()
    apart["channel_values"] = checkpoint["channel_values"] | long
    # Also one that has not changed, since the checkpoint before may have had it inside.
    return apart, {**new_versions, **{name: versions[name] for name in long}}


class Serializer(JsonPlusSerializer):
    def __init__(
        self, connection: Callable[[], AbstractContextManager[psycopg.Connection[Any]]]
    ) -> None:
        super().__init__()
        self._connection = connection

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        if isinstance(obj, _LongText):
            # Raises for a lone surrogate, which LangGraph would silently turn into "?".
            obj.data.encode()
            obj = obj.data
        return super().dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        name, content = data
        if name.startswith(pieces.IN_PIECES):
            data = name.removeprefix(pieces.IN_PIECES), self._read(content)
        return super().loads_typed(data)

    def _read(self, address: bytes) -> bytes:
        thread_id, digest = pieces.at_address(address)
        with self._connection() as connection:
            cursor = connection.cursor(binary=True, row_factory=tuple_row)
            rows = cursor.execute(pieces.SELECT, [[thread_id], [digest]]).fetchall()
        return pieces.joined(digest, {key: Piece(*piece) for key, *piece in rows})
