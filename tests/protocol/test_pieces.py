import random

import ormsgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from interlock.protocol import pieces
from interlock.protocol.cutting import Cutter
from interlock.protocol.pieces import Reference


def repeated(items):
    """Short examples, made long enough to be cut."""
    return st.builds(lambda item, times: item * times, items, st.sampled_from([1, 17, 300]))


SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False)
LEAVES = SCALARS | repeated(st.text()) | repeated(st.binary()) | repeated(st.lists(SCALARS))
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=20)
        | st.dictionaries(st.text(), inner)
        | inner.map(lambda value: ormsgpack.Ext(5, ormsgpack.packb(value)))
        | repeated(st.binary()).map(lambda data: ormsgpack.Ext(1, data))
    ),
    max_leaves=25,
)


def text(seed, size):
    return random.Random(seed).randbytes(size).hex()[:size]


def size_of(new):
    return sum(len(piece.content) + 36 * len(piece.holes) for piece in new.values())


@given(st.lists(VALUES.map(ormsgpack.packb) | repeated(st.binary()), max_size=4))
def test_any_bytes_come_back_exactly_whatever_was_cut_before_them(series):
    cutter = Cutter()
    for data in [*series, *(b"\x92" + data + data for data in series), *series]:
        assert pieces.joined(cutter.cut(data).digest, cutter.new) == data


@given(st.lists(VALUES, max_size=20), VALUES, st.integers(0, 20))
def test_a_changed_list_is_cut_as_it_would_be_by_itself(items, other, place):
    cutter = Cutter()
    cutter.cut(ormsgpack.packb(items))
    changed = ormsgpack.packb([*items[:place], other, *items[place + 1 :]])
    assert pieces.joined(cutter.cut(changed).digest, cutter.new) == changed
    assert cutter.cut(changed) == Cutter().cut(changed)


@pytest.mark.parametrize(
    "grown",
    [
        lambda n: [text(i, 40) for i in range(n)],
        lambda n: {"a": [{"text": text(i, 500)} for i in range(n)], "b": list(range(n))},
        lambda n: {f"key {i}": text(i, 300) for i in range(n)},
        lambda n: text(0, 300_000)[: 500 * n],
    ],
    ids=["short items", "two lists", "table", "text"],
)
def test_a_growing_value_costs_about_as_much_at_each_step(grown):
    cutter, sizes = Cutter(), []
    for count in range(1, 601):
        cutter.cut(pieces.packed(grown(count)))
        sizes.append(size_of(cutter.new) if count % 100 == 0 else 0)
    assert sizes[599] - sizes[499] < 1.5 * (sizes[199] - sizes[99])


def test_pieces_that_the_thread_has_are_not_made_again():
    first, value = Cutter(), [text(i, 1000) for i in range(100)]
    first.shrunk(value)
    second = Cutter(first.new)
    second.shrunk([*value, "one more"])
    assert len(second.new) == 1


@pytest.mark.parametrize("odd", ["\ud800", "\0", 2**70, 1.0, True, {"b": 1, "a": None}])
def test_json_reads_back_as_it_was(odd):
    cutter, value = Cutter(), [odd, text(1, 3000)]
    reference = cutter.shrunk(value)
    assert isinstance(reference, Reference)
    assert repr(pieces.unpacked(pieces.joined(reference.digest, cutter.new))) == repr(value)


def test_a_missing_piece_is_an_error_and_never_a_shorter_value():
    cutter = Cutter()
    reference = cutter.shrunk([text(1, 3000), text(2, 3000)])
    del cutter.new[next(iter(cutter.new))]
    with pytest.raises(pieces.Missing):
        pieces.joined(reference.digest, cutter.new)
