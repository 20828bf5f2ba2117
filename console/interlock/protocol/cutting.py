"""Cuts MessagePack into pieces along its values, so that what recurs gives the same pieces.

A long text, or a value of some size, is a piece. So are each 16 items of a list or a table, each
256, and so on, which keeps the piece of a long list short.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from interlock.protocol import pieces
from interlock.protocol.pieces import Piece, Reference
from interlock.protocol.values import Json

# In bytes: what a hole costs, and the least that is worth a row of its own.
_HOLE = 36
_SMALLEST_PIECE = 200
_GROUP = 16
# A text is cut into these, the largest first, so that one which grows keeps most of its pieces.
_CHUNKS = (1024 * 1024, 64 * 1024, 4 * 1024)


class Cutter:
    """For one thread. `stored` has the digests of the pieces that it has already."""

    def __init__(self, stored: Iterable[bytes] = ()) -> None:
        self._stored = set(stored)
        self._last: dict[str, _Earlier] = {}
        # By digest. The caller stores these before any reference to them, and then clears this.
        self.new: dict[bytes, Piece] = {}

    def shrunk(self, value: Json, name: str = "") -> Json | Reference:
        """A small value as it is, and a reference for a large one."""
        data = pieces.packed(value)
        return value if len(data) < pieces.LARGE else self.cut(data, name)

    def cut(self, data: bytes, name: str = "") -> Reference:
        """What is as it was in the last data of this name is compared, and not read again."""
        walk = _Walk(data, self._keep)
        try:
            span = walk.values(0, 1, self._last.get(name))
        except (LookupError, RecursionError):
            span = None
        if span is None or span.size != len(data):
            # It is not MessagePack, as when a state holds plain bytes.
            span = walk.as_plain_bytes()
        else:
            self._last[name] = _Earlier(span, memoryview(data))
        return Reference(span.digest or self._keep(walk.piece(0, span)))

    def _keep(self, piece: Piece) -> bytes:
        if (digest := piece.digest) not in self._stored:
            self._stored.add(digest)
            self.new[digest] = piece
        return digest


class _Span(NamedTuple):
    """Some bytes of the data: a value, a group of values, or a chunk of a text."""

    size: int
    # The larger spans within it, in order, each with its distance from the start of this one.
    inner: dict[Hashable, tuple[int, "_Span"]]
    # Empty unless it is a piece.
    digest: bytes = b""

    def holes(self, start: int) -> Iterator[tuple[int, "_Span"]]:
        for offset, span in self.inner.values():
            if span.digest:
                yield start + offset, span
            else:
                yield from span.holes(start + offset)


class _Earlier(NamedTuple):
    """The span that was in the same place last time, and its bytes."""

    span: _Span
    data: memoryview

    def within(self, key: Hashable) -> "_Earlier | None":
        if key not in self.span.inner:
            return None
        offset, span = self.span.inner[key]
        return _Earlier(span, self.data[offset : offset + span.size])


class _Walk:
    def __init__(self, data: bytes, keep: Callable[[Piece], bytes]) -> None:
        self._data, self._keep = data, keep

    def values(self, start: int, count: int, earlier: _Earlier | None) -> _Span:
        """One value, or a whole group of them."""
        if earlier and self._data.startswith(earlier.data, start):
            return earlier.span
        if count > 1:
            return self._items(start, 0, [count // _GROUP] * _GROUP, earlier)
        head, items, length = _header(self._data, start)
        if items:
            return self._items(start, head, _groups(items), earlier)
        if length < _SMALLEST_PIECE:
            return _Span(head + length, {})
        if self._data[start] in _EXTENSIONS:
            # LangGraph writes an object as an extension with one value in it.
            return self._items(start, head, [1], earlier)
        return self._text(start, head, length, earlier)

    def as_plain_bytes(self) -> _Span:
        return self._text(0, 0, len(self._data), None)

    def piece(self, start: int, span: _Span) -> Piece:
        content, holes, fillings, done = bytearray(), [], [], start
        for at, filling in span.holes(start):
            content += self._data[done:at]
            holes.append(len(content))
            fillings.append(filling.digest)
            done = at + filling.size
        return Piece(bytes(content) + self._data[done : start + span.size], holes, fillings)

    def _items(self, start: int, size: int, groups: list[int], earlier: _Earlier | None) -> _Span:
        inner: dict[Hashable, tuple[int, _Span]] = {}
        first = 0
        for count in groups:
            key = first, count
            span = self.values(start + size, count, earlier and earlier.within(key))
            if span.size >= _SMALLEST_PIECE:
                inner[key] = size, span
            size, first = size + span.size, first + count
        return self._finished(start, _Span(size, inner))

    def _text(self, start: int, size: int, length: int, earlier: _Earlier | None) -> _Span:
        inner: dict[Hashable, tuple[int, _Span]] = {}
        for number, chunk in enumerate(_chunks(length)):
            key = "chunk", number, chunk
            before = earlier and earlier.within(key)
            if before and self._data.startswith(before.data, start + size):
                inner[key] = size, before.span
            else:
                inner[key] = size, self._finished(start + size, _Span(chunk, {}))
            size += chunk
        return self._finished(start, _Span(size, inner))

    def _finished(self, start: int, span: _Span) -> _Span:
        """As a piece, if there is enough in it beside the pieces within it."""
        if span.size - sum(hole.size - _HOLE for _, hole in span.holes(0)) < _SMALLEST_PIECE:
            return span
        return span._replace(digest=self._keep(self.piece(start, span)))


def _groups(count: int) -> list[int]:
    """The sizes of the groups of this many items, the largest first: 16, 16, 1, 1 for 34."""
    groups: list[int] = []
    size = 1
    while count:
        count, left = divmod(count, _GROUP)
        groups, size = [size] * left + groups, size * _GROUP
    return groups


def _chunks(length: int) -> list[int]:
    chunks = []
    for size in _CHUNKS:
        count, length = divmod(length, size)
        chunks += [size] * count
    return [*chunks, length] if length else chunks


# MessagePack's first bytes. These give the size of the whole value.
_FIXED = {0xC0: 1, 0xC2: 1, 0xC3: 1, 0xCA: 5, 0xCB: 9, 0xCC: 2, 0xCD: 3, 0xCE: 5, 0xCF: 9}
_FIXED |= {0xD0: 2, 0xD1: 3, 0xD2: 5, 0xD3: 9, 0xD4: 3, 0xD5: 4, 0xD6: 6, 0xD7: 10, 0xD8: 18}
# These give the size of the number that follows, which is the value's length.
_TEXTS = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4}
_EXTENSIONS = {0xC7: 1, 0xC8: 2, 0xC9: 4}
_LISTS = {0xDC: 2, 0xDD: 4}
_TABLES = {0xDE: 2, 0xDF: 4}
_WIDTHS = _TEXTS | _EXTENSIONS | _LISTS | _TABLES


def _header(data: bytes, start: int) -> tuple[int, int, int]:
    """The size of a value's header, and how many values or else bytes follow it."""
    first = data[start]
    if 0xA0 <= first <= 0xBF:
        return 1, 0, first - 0xA0
    if 0x90 <= first <= 0x9F:
        return 1, first - 0x90, 0
    if 0x80 <= first <= 0x8F:
        return 1, 2 * (first - 0x80), 0
    if first < 0x80 or first >= 0xE0:
        return 1, 0, 0
    if first in _FIXED:
        return _FIXED[first], 0, 0
    head = 1 + _WIDTHS[first]
    number = int.from_bytes(data[start + 1 : start + head])
    if start + head + number > len(data):
        raise IndexError("The value is longer than the data.")
    if first in _LISTS or first in _TABLES:
        return head, 2 * number if first in _TABLES else number, 0
    return head + (first in _EXTENSIONS), 0, number
