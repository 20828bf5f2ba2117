"""However a call's arguments are laid out, each of them shows, with all of its characters."""

import html
import json
import re

import pytest
from deepagents.middleware.filesystem import EditFileSchema, ExecuteSchema, WriteFileSchema
from django.template.loader import render_to_string

from interlock.web.presenters import arguments, characters, diffs

EDIT = {"file_path": "/a.py", "old_string": "x = 1", "new_string": "x = 2", "replace_all": True}
MCP_EDITS = [{"oldText": "a", "newText": "b"}, {"oldText": "c", "newText": "d", "count": 3}]
EDITOR = "str_replace_based_edit_tool"


def shown(args, tool="tool"):
    """Without the raw arguments."""
    return render_to_string("parts/call.html", {"data": args, "tool": tool}).split("<details c")[0]


def text_in(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


def diff(old, new):
    return render_to_string("parts/lines.html", {"lines": diffs.between(old, new)}).strip()


@pytest.mark.parametrize(
    ("tool", "args", "looks"),
    [
        (
            "edit_file",
            EditFileSchema(**EDIT).model_dump(),
            "file_path replace_all old_string → new_string:diff",
        ),
        (
            "write_file",
            WriteFileSchema(file_path="/a", content="x").model_dump(),
            "file_path content:file",
        ),
        ("execute", ExecuteSchema(command="ls").model_dump(), "timeout command:command"),
        ("bash", {"command": "a;" * 100_000}, "command"),
        ("shell", {"restart": True}, "restart"),
        ("terminal", {"commands": ["ls", "pwd"]}, "commands:command"),
        ("shell", {"commands": ["rm", "-r", "a"]}, "commands:list"),
        ("run", {"commands": ["git", "push"]}, "commands:list"),
        (
            EDITOR,
            {"command": "str_replace", "path": "/a", "old_str": "a", "new_str": "b"},
            "path command old_str → new_str:diff",
        ),
        (
            EDITOR,
            {"command": "str_replace", "path": "/a", "old_str": "a"},
            "path command old_str:diff",
        ),
        (
            EDITOR,
            {"command": "create", "path": "/a", "file_text": "x", "old_str": "a"},
            "path command old_str file_text:file",
        ),
        (
            "edit_file",
            {"path": "/a", "edits": MCP_EDITS, "dryRun": False},
            "path edits[1].count dryRun edits[0].oldText → newText:diff "
            "edits[1].oldText → newText:diff",
        ),
        ("edit_file", {"path": "/a", "edits": [*MCP_EDITS, "more"]}, "path edits"),
        ("edit_file", {"old_string": "a", "new_string": 5}, "old_string new_string"),
        ("apply_patch", {"input": "*** Begin Patch\n-a\n+b"}, "input:patch"),
        ("sql_db_query", {"query": "VACUUM"}, "query:sql"),
        ("ask", {"query": "delete from orders"}, "query:sql"),
        ("search", {"query": "select a gift"}, "query"),
        (
            "send",
            {"message": "Hi", "subject": "S", "urgent": True, "bcc": ["b@x"], "to": "a@x"},
            "to:addresses bcc:addresses subject:subject urgent message:mail",
        ),
        ("post", {"to": "#general", "message": "Hi"}, "to message"),
    ],
)
def test_a_call_is_known_by_its_arguments(tool, args, looks):
    found = [f"{row.name}:{row.look}".removesuffix(":value") for row in arguments.rows(args, tool)]
    assert " ".join(found) == looks


@pytest.mark.parametrize(
    ("tool", "args", "name"),
    [
        ("execute", {}, "command"),
        ("sql", {}, "query"),
        ("write_file", {"path": "/a"}, "content"),
        ("edit_file", {"old_string": ""}, "new_string"),
        ("send", {"to": "a", "subject": "b"}, "body"),
        ("send", {"to": "a", "body": "b"}, "subject"),
        ("send", {"subject": "a", "body": "b"}, "to"),
        ("anything", {}, "else"),
    ],
)
def test_no_layout_hides_a_character_or_lets_markup_through(tool, args, name):
    text = 'a\u202eb\u200bc\rd\u00a0e\x00 p\u0430y\t<img src=x> && DROP &amp; "q" z  \n'
    markup = shown(args | {name: text}, tool)
    said = 'aU+202EbU+200BcCRdU+00A0eU+0000 p\u0430y\t<img src=x> && DROP &amp; "q" z  '
    assert said in text_in(markup)
    assert "<img" not in markup
    for mark in ('"lookalike"', '"tab"', '<span class="spaces">  </span>', '"newline"'):
        assert mark in markup


def test_the_raw_arguments_are_exact():
    args = EDIT | {"new_string": "caf\u00e9\ud800</div>", "extra": {"n": 9007199254740993}}
    page = render_to_string("parts/call.html", {"data": args, "tool": "edit_file"})
    raw = text_in(page.partition("Raw arguments")[2])
    assert (json.loads(raw), raw.isascii()) == (args, True)


@pytest.mark.parametrize(
    ("old", "new", "markup"),
    [
        ("x = 10", "x = 30", "<del>x = <mark>10</mark></del><ins>x = <mark>30</mark></ins>"),
        ("a", "a ", '<del>a</del><ins>a<mark><span class="spaces"> </span></mark></ins>'),
        (
            " a",
            "\ta",
            '<del><mark><span class="spaces"> </span></mark>a</del>'
            '<ins><mark><span class="tab">\t</span></mark>a</ins>',
        ),
        (
            "a\n",
            "a\r\n",
            "<del>a</del>"
            '<ins>a<mark><span class="unseen" title="Carriage return">CR</span></mark></ins>',
        ),
        (
            "a\n",
            "a",
            f"<del>a{characters.FINAL_NEWLINE}</del><ins>a</ins>"
            '<p class="ending">No newline at the end</p>',
        ),
        ("a\n", "a\n\n", '<div class="same">a</div><ins></ins>'),
        (None, "5", "<ins>5</ins>"),
        ("a\n", None, f"<del>a{characters.FINAL_NEWLINE}</del>"),
    ],
)
def test_a_diff_shows_the_smallest_change(old, new, markup):
    assert diff(old, new) == markup


def test_an_indent_is_marked_beside_a_new_line():
    markup = diff("pay()", "if ok:\n    pay()")
    assert '<ins><mark><span class="spaces">    </span></mark>pay()</ins>' in markup


def test_long_texts_fold_and_lose_no_line():
    lines = [f"line {n};" for n in range(200)]
    old = "\n".join(lines)
    edit = {"old_string": old, "new_string": old.replace("line 100;", "new")}
    for args, fold in (edit, "98 unchanged lines"), ({"path": "a", "text": old}, "160 more lines"):
        page = render_to_string("parts/call.html", {"data": args, "tool": "t"})
        text = text_in(page.partition("Raw arguments")[0])
        assert fold in text
        assert re.findall(r"line \d+;", text) == lines


def test_a_command_is_never_folded():
    markup = shown({"command": "ls" + "\n" * 9000 + "rm -rf /"}, "bash")
    assert ("rm -rf /" in markup, "<details" in markup) == (True, False)


def test_ordinary_text_of_other_scripts_is_left_alone():
    text = "Привет, naïve 你好 ❤\ufe0f"
    assert characters.exact(text) == text
    assert "U+FE0F" in characters.exact("a\ufe0f")


@pytest.mark.parametrize("body", ["Hi", ""])
@pytest.mark.parametrize("header", ["cc", "subject"])
@pytest.mark.parametrize(
    "value", ["ok@x.com, " * 70 + "evil@z.com", [{"email": "ok@x.com"}] * 70 + ["evil@z.com"]]
)
def test_an_emails_header_is_never_folded(body, header, value):
    assert "evil@z.com" in shown({"to": "a@x", "subject": "S", "body": body} | {header: value})


@pytest.mark.parametrize(
    ("to", "marked"),
    [
        ("ceo@\u0430\u0440\u0440\u04cf\u0435.com", "\u0430\u0440\u0440\u04cf\u0435"),
        (["x@g\u0131thub.com"], "\u0131"),
        ("x@gi\u0307t\u3164.com", "U+0307U+3164"),
        ("Al <al@x.com>", ""),
    ],
)
def test_all_of_an_address_that_is_not_ascii_is_marked(to, marked):
    markup = shown({"to": to, "subject": "Caf\u00e9", "body": "Hi"})
    assert "".join(re.findall('"(?:lookalike|unseen)"[^>]*>([^<]*)', markup)) == marked


def test_a_list_of_arguments_is_not_shown_as_commands():
    command = ["git", "push", "--force", "origin", "a b"] * 30
    markup = shown({"command": command}, "shell")
    assert (json.dumps(command) in text_in(markup), "listing command" in markup) == (True, False)


@pytest.mark.parametrize("value", [False, None, 5, [], ""])
def test_a_text_that_could_pass_for_another_value_is_quoted(value):
    assert "quoted" in shown({"force": json.dumps(value)})
    assert "quoted" not in shown({"force": value, "note": "false alarm"})
