import pytest

from interlock.protocol import schemas

WHOLE, TEXT = {"type": "integer"}, {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "typed", "read"),
    [
        (WHOLE, " 20 ", 20),
        (WHOLE, "20.0", 20),
        (WHOLE, "9007199254740993", 9007199254740993),
        ({"type": "number"}, "2.5", 2.5),
        ({"type": "boolean"}, "false", False),
        ({"anyOf": [WHOLE, {"type": "null"}]}, "null", None),
        ({"type": "array", "items": WHOLE}, '[1, "2"]', [1, 2]),
        ({"$ref": "#/$defs/Box"}, '{"size": "3"}', {"size": 3}),
        *[(WHOLE, text, text) for text in ("2.5", "1,000", "true", "", "1e999", "NaN", "9" * 30)],
        *[(schema, "20", "20") for schema in (TEXT, {}, {"anyOf": [WHOLE, TEXT]})],
    ],
)
def test_text_is_read_as_json_only_where_the_schema_takes_no_text(schema, typed, read):
    box = {"type": "object", "properties": {"size": WHOLE}}
    whole = {"type": "object", "properties": {"field": schema}, "$defs": {"Box": box}}
    assert repr(schemas.from_text(whole, {"field": typed})) == repr({"field": read})
