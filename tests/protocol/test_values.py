import dataclasses
import enum
import json
import pickle
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from interlock.protocol import chain, values
from interlock.protocol.errors import Invalid


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1,\n}', "line"),
        ('{"a": 1, "a": 2}', "appears twice"),
        ("[" * 101 + "]" * 101, "deeper than 100"),
        ("[" * 100_000, "deeper than 100"),
        ("NaN", "finite"),
        ("1e999", "finite"),
        (str(2**64), "64 bits"),
        ("9" * 5000, "too many digits"),
        ('{"\\ud800": 1}', "U\\+D800"),
        (b'"\xff\xfe\xfd"', "UTF-8"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_json_that_could_be_misread_or_not_stored_is_refused(text, cause):
    with pytest.raises(Invalid, match=cause):
        values.parse(text)


@pytest.mark.parametrize(
    "text", ["\ufeff[1]", b"\xef\xbb\xbf[1]", "[1]".encode("utf-16"), " [1]\r\n"]
)
def test_json_reads_the_same_as_editors_save_it(text):
    assert values.parse(text) == [1]


def test_a_hundred_levels_are_allowed():
    text = "[" * 100 + "]" * 100
    assert json.dumps(values.parse(text)) == text


def test_python_values_become_exact_json():
    class Colour(enum.Enum):
        RED = "red"

    class Price(BaseModel):
        amount: Decimal

    @dataclasses.dataclass
    class Order:
        price: Price
        at: datetime

    order = Order(Price(amount=Decimal("1.10")), datetime(2030, 1, 2, tzinfo=UTC))
    assert values.plain({1: order, "more": (Colour.RED, {2, 1}, b"\xff", float("inf"))}) == {
        "1": {"price": {"amount": "1.10"}, "at": "2030-01-02T00:00:00+00:00"},
        "more": ["red", [1, 2], "/w==", "inf"],
    }


def test_a_subclass_of_str_leaves_its_class_behind():
    class Local(str):
        pass

    assert pickle.loads(pickle.dumps(values.plain(Local("x")))) == "x"


def test_a_value_that_holds_itself_is_cut():
    loop = []
    loop.append(loop)
    assert values.plain(loop) == ["(nested too deeply to show)"]


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters()))
def test_storable_text_has_nothing_that_postgres_refuses(text):
    assert b"\0" not in values.storable(text + "\0\udc00").encode()


def test_version_one_of_the_audit_hash_never_changes():
    header = chain.Header(
        version=1,
        seq=1,
        at=datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC),
        action="review.decided",
        owner="human",
        actor="rosé",
        run_id=None,
        agent="billing",
        tool="transfer",
        decision="edit",
        detail_digest=chain.detail_digest("salt", {"b": 1.0, "a": "é"}),
        previous_hash=chain.GENESIS,
    )
    assert (
        header.detail_digest == "641c24132601860ca5a4b82dbfb1a4d54a67f067ec05c34ce445101b809cdeb3"
    )
    assert header.hash() == "eaa1686c9664cd59486051a8a9a8c418ea9bf70254ea93836211680327481f8a"
