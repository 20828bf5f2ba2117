"""Stores a thread's large values as pieces, and puts them together again."""

from collections.abc import Iterable, Mapping
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from interlock import models
from interlock.database import prepared
from interlock.protocol import pieces
from interlock.protocol.cutting import Cutter
from interlock.protocol.past_calls import Stored
from interlock.protocol.pieces import Piece, Reference
from interlock.protocol.values import Json


@prepared.query
def digests_of(thread_id: UUID) -> QuerySet[models.Piece, Any]:
    return models.Piece.objects.filter(thread=thread_id).values_list("digest", flat=True)


def store(thread_id: UUID, new: Mapping[bytes, Piece]) -> None:
    for digest, piece in new.items():
        prepared.later(
            "INSERT INTO interlock_piece (thread_id, digest, content, holes, fillings) "
            "VALUES (%s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
            [thread_id, digest, *piece],
        )


def shrunk(thread_id: UUID, value: Json) -> Json | Reference:
    """What a row holds of the value: itself, or a reference if it is large."""
    cutter = Cutter()
    kept = cutter.shrunk(value)
    _store_missing(thread_id, cutter.new)
    return kept


def shrunk_result(thread_id: UUID, result: Stored) -> Stored:
    name, data = result
    if len(data) < pieces.LARGE:
        return result
    cutter = Cutter()
    reference = cutter.cut(data)
    _store_missing(thread_id, cutter.new)
    return pieces.IN_PIECES + name, reference.digest


def _store_missing(thread_id: UUID, made: dict[bytes, Piece]) -> None:
    if made:
        for (digest,) in prepared.execute(
            "SELECT digest FROM interlock_piece WHERE thread_id = %s AND digest = ANY(%s)",
            [thread_id, list(made)],
        ):
            del made[digest]
        store(thread_id, made)


def whole(thread_id: UUID, kept: Json | Reference) -> Json:
    return each_whole([(thread_id, kept)])[0]


def each_whole(kept: Iterable[tuple[UUID, Json | Reference]]) -> list[Json]:
    """The values that rows of these threads hold, in one query at most."""
    kept = list(kept)
    found = _read({(thread, each.digest) for thread, each in kept if isinstance(each, Reference)})
    return [
        pieces.unpacked(pieces.joined(each.digest, found)) if isinstance(each, Reference) else each
        for _, each in kept
    ]


def result_of(effect: models.Effect) -> Stored:
    return results_of([effect])[0]


def results_of(effects: list[models.Effect]) -> list[Stored]:
    """In one query at most."""
    large = [each for each in effects if each.result_format.startswith(pieces.IN_PIECES)]
    found = _read({(each.thread_id, bytes(each.result)) for each in large})

    def whole_result(name: str, data: bytes) -> Stored:
        if not name.startswith(pieces.IN_PIECES):
            return name, data
        return name.removeprefix(pieces.IN_PIECES), pieces.joined(data, found)

    return [whole_result(each.result_format, bytes(each.result)) for each in effects]


def _read(wanted: set[tuple[UUID, bytes]]) -> dict[bytes, Piece]:
    if not wanted:
        return {}
    threads, digests = zip(*wanted, strict=True)
    rows = prepared.execute(pieces.SELECT, [list(threads), list(digests)])
    return {digest: Piece(*piece) for digest, *piece in rows}


def forget(thread_id: UUID) -> None:
    prepared.later("DELETE FROM interlock_piece WHERE thread_id = %s", [thread_id])
