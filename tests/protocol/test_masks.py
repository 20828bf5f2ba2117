import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interlock.protocol import masks
from interlock.protocol.errors import Invalid


def learnt(args, *paths):
    secrets = masks.Secrets(b"key", {})
    secrets.learn(args, paths)
    return secrets


@pytest.mark.parametrize(
    ("value", "text", "leak"),
    [
        ("4111111111111111", "my card is 4111 1111-1111 1111.", "4111"),
        (4111111111111111, "no4111111111111111", "4111"),
        ("de89 3704 0044 0532 0130 00", "DE89370400440532013000 ok", "3704"),
        ("123", "cvv_123, ok", "123"),
        ('p\\ä"ss\nword', repr('p\\ä"ss\nword'), "word"),
        ({"pin": ["s3cret"]}, "the pin s3cret", "s3cret"),
    ],
)
def test_a_value_is_hidden_where_it_recurs_and_comes_back_exactly(value, text, leak):
    secrets = learnt({"a": value}, "a")
    args = {"a": value, "note": text}
    hidden = secrets.hide_args(args, ["a"])
    assert leak not in masks.PLACEHOLDER.sub("", str(hidden))
    assert secrets.hide(hidden) == hidden
    assert secrets.reveal(hidden) == args


def test_a_short_value_does_not_eat_other_words():
    assert learnt({"cvv": "123"}, "cvv").hide("order 41235") == "order 41235"


def test_the_digest_depends_on_the_key():
    assert masks.Secrets(b"a", {}).digest("123") != masks.Secrets(b"b", {}).digest("123")


VALUES = st.recursive(
    st.integers(0, 2000) | st.text("0123 a-") | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from("abc"), VALUES))
def test_masking_never_changes_what_runs(args):
    secrets = learnt(args, "a", "b.a")
    assert repr(secrets.reveal(secrets.hide_args(args, ["a", "b.a"]))) == repr(args)


def test_an_edit_cannot_change_or_move_a_masked_value():
    paths = ["card", "to.code"]
    args = {"card": "4111111111111111", "to": {"code": "9876"}, "note": ""}
    proposed = learnt(args, *paths).hide_args(args, paths)
    assert masks.carry_over(proposed, {"note": "x"}, paths) == proposed | {"note": "x"}
    assert masks.carry_over(proposed, {"to": {}, "note": ""}, paths) == proposed
    for edit in (
        {"card": "other"},
        {"to": {"code": "1"}},
        {"to": None},
        {"note": proposed["card"]},
    ):
        with pytest.raises(Invalid):
            masks.carry_over(proposed, edit, paths)


def test_inside_a_list_an_item_keeps_its_placeholder_or_goes():
    paths, args = ["people.iban"], {"people": [{"iban": "one-1"}, {"iban": "two-2"}]}
    proposed = learnt(args, *paths).hide_args(args, paths)
    shorter = {"people": proposed["people"][1:]}
    assert masks.carry_over(proposed, shorter, paths) == shorter
    with pytest.raises(Invalid, match="keep its placeholder"):
        masks.carry_over(proposed, {"people": [{}, {}]}, paths)


def test_an_amount_that_equals_a_pin_is_shown_and_the_pin_is_not():
    secrets = learnt({"cvv": 500}, "cvv")
    secrets.names = {"cvv"}
    hidden = secrets.hide({"amount": 500, "cvv": 500})
    assert (hidden["amount"], hidden["cvv"][:8]) == (500, "[masked:")
