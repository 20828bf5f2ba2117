"""A large value is stored as pieces, and a thread stores each piece once.

A piece is a run of bytes with holes in it, and each hole is filled by another piece. So a
conversation that has grown by one message needs only a few new pieces. `cutting.py` makes them.
"""

import hashlib
import json
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import ormsgpack

from interlock.protocol.values import Json

# In bytes. A smaller value is stored where it belongs, as it is.
LARGE = 2000
# Before the name of a format whose bytes are in pieces, in a checkpoint or a tool's result.
IN_PIECES = "pieces:"

# Takes a list of threads and a list of digests. It finds those pieces, and all that fill them.
SELECT = """
    WITH RECURSIVE wanted (thread_id, digest) AS (
        SELECT * FROM unnest(%s::uuid[], %s::bytea[])
        UNION
        SELECT thread_id, unnest((
            SELECT fillings FROM interlock_piece
            WHERE thread_id = wanted.thread_id AND digest = wanted.digest
        )) FROM wanted
    )
    SELECT digest, content, holes, fillings FROM wanted, LATERAL (
        SELECT content, holes, fillings FROM interlock_piece
        WHERE thread_id = wanted.thread_id AND digest = wanted.digest LIMIT 1
    ) AS piece
"""


class Missing(LookupError):
    """Only erasing a thread deletes pieces, along with all that refers to them."""


class Piece(NamedTuple):
    content: bytes
    # Where in the content each hole is, and the digest of the piece that fills it.
    holes: list[int]
    fillings: list[bytes]

    @property
    def digest(self) -> bytes:
        layout = ormsgpack.packb([self.holes, self.fillings])
        return hashlib.sha256(layout + self.content).digest()


@dataclass(frozen=True)
class Reference:
    """Stands for a large value of a thread, by the digest of its outermost piece."""

    digest: bytes


def joined(digest: bytes, pieces: Mapping[bytes, Piece]) -> bytes:
    """The very bytes that were cut."""
    return b"".join(_runs(digest, pieces))


def _runs(digest: bytes, pieces: Mapping[bytes, Piece]) -> Iterator[bytes]:
    if (piece := pieces.get(digest)) is None:
        raise Missing(f"The piece {digest.hex()} of a stored value is missing.")
    done = 0
    for hole, filling in zip(piece.holes, piece.fillings, strict=True):
        yield piece.content[done:hole]
        yield from _runs(filling, pieces)
        done = hole
    yield piece.content[done:]


def address(thread_id: str, reference: Reference) -> bytes:
    """What a checkpoint holds of a value in pieces."""
    return uuid.UUID(thread_id).bytes + reference.digest


def at_address(address: bytes) -> tuple[uuid.UUID, bytes]:
    return uuid.UUID(bytes=address[:16]), address[16:]


def packed(value: Json) -> bytes:
    """As MessagePack, which checkpoints use too, so that they share a long text's pieces."""
    try:
        return ormsgpack.packb(value)
    except ormsgpack.MsgpackEncodeError:
        # It has a lone surrogate or a number past 64 bits, which only JSON can hold.
        return ormsgpack.packb(json.dumps(value).encode())


def unpacked(data: bytes) -> Json:
    value = ormsgpack.unpackb(data)
    return json.loads(value) if isinstance(value, bytes) else value
