import pytest

from interlock.protocol.errors import Invalid
from interlock.web.presenters import argument_fields, diffs, tags

SCHEMA = {
    "properties": {
        "amount": {"type": "number"},
        "body": {"type": "string"},
        "urgent": {"type": "boolean"},
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "tags": {"type": "array"},
        "note": {"type": "string"},
    }
}
PROPOSED = {
    "amount": 1.0,
    "body": "a\r\nb\r\n",
    "urgent": False,
    "limit": 2**60 + 1,
    "tags": ["\0"],
}


def submit(proposed=PROPOSED, **typed):
    form = argument_fields.fields(SCHEMA, proposed)
    as_a_browser_sends = {
        field.input_name: typed.get(field.name, field.initial)
        .replace("\r", "")
        .replace("\n", "\r\n")
        for field in form
    }
    return argument_fields.read(form, as_a_browser_sends)


def test_untouched_fields_keep_their_exact_values():
    assert repr(submit()) == repr(PROPOSED)


def test_edited_text_keeps_its_kind_of_line_end():
    assert submit(body="x\ny")["body"] == "x\r\ny"
    assert submit({"body": "a\r\nb\nc\r\nd"}, body="a\nb\nc\ne")["body"] == "a\r\nb\nc\r\ne"
    assert submit({"body": "a\nb"}, body="x\ny") == {"body": "x\ny"}


def test_each_field_is_read_as_its_type():
    edited = submit(amount=" 12.5 ", urgent="true", limit="", tags='\ufeff["a"]', note="007")
    assert edited == PROPOSED | {
        "amount": 12.5,
        "urgent": True,
        "limit": None,
        "tags": ["a"],
        "note": "007",
    }


@pytest.mark.parametrize(
    ("typed", "words"), [("1,000", "comma"), ("ten", "number"), ("nan", "number")]
)
def test_a_number_is_never_guessed(typed, words):
    with pytest.raises(Invalid) as refused:
        submit(amount=typed)
    assert words in refused.value.fields["args.amount"]


def test_invisible_characters_are_shown_and_markup_is_not():
    shown = tags.visible("<b>pay\u202egnp.exe\u200b é")
    assert "<b>" not in shown
    assert "\u202e" not in shown
    assert all(part in shown for part in ("&lt;b&gt;", "U+202E", "U+200B", "é"))


def test_long_text_folds_but_is_all_there():
    shown = tags.value("x" * 5000 + "END")
    assert "<details" in shown
    assert "x" * 5000 + "END" in shown


def test_a_diff_shows_changed_lines_with_little_context():
    old = "\n".join(f"line {n}" for n in range(100))
    before = {"body": old, "to": {"city": "Oslo", "zip": "1"}, "count": 5}
    after = {
        "body": old.replace("line 50", "new"),
        "to": {"city": "Lima", "zip": "1"},
        "count": "5",
    }
    body, city, count = diffs.changes(before, after)
    assert [line.text for line in body.lines] == [
        "48 unchanged lines",
        "line 48",
        "line 49",
        "line 50",
        "new",
        "line 51",
        "line 52",
        "47 unchanged lines",
    ]
    assert (city.name, [line.text for line in count.lines]) == ("to.city", ["5", '"5"'])


@pytest.mark.parametrize("items", [[" padded"], ["two\nlines"], [""], [1]])
def test_a_list_that_lines_would_change_is_edited_as_json(items):
    schema = {"properties": {"tags": {"type": "array", "items": {"type": "string"}}}}
    assert argument_fields.fields(schema, {"tags": items})[0].widget == "json"
