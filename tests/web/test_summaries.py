import pytest

from interlock.web.presenters import argument_fields
from interlock.web.presenters.summaries import in_brief


@pytest.mark.parametrize(
    ("characters", "shown"),
    [(99, "&lt;b&gt; · 500 · x y"), (8, "&lt;b&gt; · 50…"), (3, "&lt;b&gt; · …")],
)
def test_a_summary_is_escaped_and_says_where_it_is_cut(characters, shown):
    assert in_brief({"to": "<b>", "amount": 500, "memo": "x\n y"}, characters) == shown


@pytest.mark.parametrize("value", ["a\u202eb", ["a\u202eb"], {"to": "a\u202eb"}])
def test_a_character_that_changes_direction_shows_in_a_summary_and_a_field(value):
    [field] = argument_fields.fields({}, {"path": value})
    assert "\u202e" not in in_brief({"path": value}) + field.initial
    assert ("\\u202e" in field.initial, field.read(field.initial)) == (True, value)
