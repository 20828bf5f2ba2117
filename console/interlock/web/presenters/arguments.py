"""Knows file edits, files, commands, SQL and emails by a call's arguments, and lays them out.

A guess may be wrong, so it changes only how an argument looks. Each one keeps its own name, is in
exactly one row, and shows all of its characters.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from interlock.protocol.values import Json
from interlock.web.presenters import characters, diffs, previews

# As in deepagents, Anthropic's editor, the MCP filesystem server, and tools modelled on them.
_OLD_AND_NEW = (
    ("old_string", "new_string"),
    ("old_str", "new_str"),
    ("oldText", "newText"),
    ("old_text", "new_text"),
)
PATHS = ("file_path", "path", "filename", "file_name", "filepath", "filePath", "target_file")
CONTENTS = ("content", "contents", "file_text", "text", "insert_text", "new_str")
_COMMANDS = ("command", "commands", "cmd", "script")
_QUERIES = ("sql", "query", "statement", "statements", "queries", "sql_query")
_PATCHES = ("patch", "diff", "input")
_PROGRAMS = ("code", "source_code")
_RECIPIENTS = ("to", "to_address", "to_email", "recipient", "recipients", "cc", "bcc")
_ADDRESSES = ("from", "sender", *_RECIPIENTS, "reply_to")
MAIL_HEADERS = (*_ADDRESSES, "subject")
_MAIL_BODIES = ("body", "message", "content", "text", "html", "html_body", "htmlBody")
_PROSE = re.compile(
    r"(^|_)(subject|title|body|message|text|description|summary|reason|comment|note|question)s?$"
)
_SIGNS_OF_CODE = re.compile(r"[A-Za-z\d/\\_=<>|@]|\.\w")

_SHELL_TOOL = re.compile(r"sh(ell)?\b|shell|bash|exec|terminal|command|cmd|run|process", re.I)
_SHELL_OPERATORS = re.compile(r"[&|;<>`]+|\$\(")
_SQL_START = re.compile(
    r"\s*(select\s.*\bfrom|insert\s+into|update\s+\S+\s+set|delete\s+from|merge\s+into"
    r"|(create|alter|drop|truncate)\s+(table|index|view|schema|database)|with\s+\w+\s+as)\b",
    re.IGNORECASE | re.DOTALL,
)
_SQL_WRITES = "insert|update|delete|merge|replace|create|alter|drop|truncate|grant|revoke"
_SQL_WORDS = re.compile(
    rf"\b(?:(?P<writes>{_SQL_WRITES})|select|from|where|into|values|set|table|join|on|and|or|not"
    r"|in|with|as|group by|order by|having|limit|union|returning|begin|commit)\b|;",
    re.IGNORECASE,
)
_PATCH_START = re.compile(r"^(@@|\*\*\* Begin Patch|diff --git )", re.MULTILINE)
_PATCH_LINES = {"+": "added", "-": "removed"}

_UNFOLDED_LINES = 40
# Each line is an element, so a longer text is shown as any other value is.
_MOST_LINES = 5000
_MOST_EDITS = 100
# Of all arguments, as JSON. Laying out more could take seconds, at each push.
_MOST_CHARACTERS = 200_000


@dataclass(frozen=True)
class Row:
    name: str
    # The usual "value", or "diff", "file", "patch", "command", "list", "sql", or an email's
    # "addresses", "subject" or "mail".
    look: str
    value: Json = None
    lines: list[diffs.Line] = field(default_factory=list)

    @property
    def is_wide(self) -> bool:
        return self.look not in ("value", "addresses", "subject")

    @property
    def texts(self) -> list[str]:
        is_list = isinstance(self.value, list) and _are_texts(self.value)
        return self.value if is_list else [previews.as_text(self.value)]

    @property
    def highlighted(self) -> list[SafeString]:
        """Nothing is dimmed: what looks like a comment or a quotation here may not be one."""
        words = _SQL_WORDS if self.look == "sql" else _SHELL_OPERATORS
        return [mark_safe("".join(_highlighted(text, words))) for text in self.texts]

    @property
    def first_lines(self) -> list[diffs.Line]:
        return self.lines[:_UNFOLDED_LINES] if self.later_lines else self.lines

    @property
    def later_lines(self) -> list[diffs.Line]:
        """A fold for a few lines would save nothing."""
        return self.lines[_UNFOLDED_LINES:] if len(self.lines) > _UNFOLDED_LINES + 10 else []

    @property
    def added(self) -> int:
        return sum(line.change == "added" for line in self.lines)

    @property
    def removed(self) -> int:
        return sum(line.change == "removed" for line in self.lines)


def rows(args: Json, tool: str) -> list[Row]:
    """The short ones come first, so that a `replace_all` or a `bcc` is not below a long text."""
    left = dict(args) if isinstance(args, dict) else {}
    if len(json.dumps(left, ensure_ascii=False)) > _MOST_CHARACTERS:
        return [Row(name, "value", value) for name, value in left.items()]
    found = _mail(left) or [*_edit(left), *_edits(left)]
    for name, value in left.items():
        found.append(_row(name, value, tool, args))
    return sorted(found, key=lambda row: (row.is_wide, row.name not in PATHS + MAIL_HEADERS))


def is_prose(name: str, value: Json) -> bool:
    """Prose may run from right to left. All else is drawn in the order in which it is stored."""
    if name in PATHS + _COMMANDS + _QUERIES + _PATCHES + _PROGRAMS or name.endswith("_text"):
        return False
    is_only_words = isinstance(value, str) and not _SIGNS_OF_CODE.search(value)
    return is_only_words or bool(_PROSE.search(name))


def _row(name: str, value: Json, tool: str, args: Json) -> Row:
    if name in _COMMANDS and _are_texts(value) and _SHELL_TOOL.search(tool):
        if isinstance(value, str) or _are_commands(name, value, tool):
            return Row(name, "command", value)
        return Row(name, "list", json.dumps(value, ensure_ascii=False))
    if name in _QUERIES and _are_texts(value) and _is_sql(name, value, tool):
        return Row(name, "sql", value)
    if not (_fits(value) and value.strip()):
        return Row(name, "value", value)
    if name in _PATCHES and _PATCH_START.search(value):
        return Row(name, "patch", value, _lines(value, _PATCH_LINES))
    has_path = any(isinstance(args.get(path), str) for path in PATHS)
    if (name in CONTENTS and has_path) or (name in _PROGRAMS and "\n" in value):
        return Row(name, "file", value, _lines(value, {}))
    return Row(name, "value", value)


def _are_commands(name: str, texts: list[str], tool: str) -> bool:
    """LangChain's `terminal` and OpenAI's `shell` run each. Other lists may be one's arguments."""
    is_known = name == "commands" and tool in ("terminal", "shell")
    return is_known and not any(text.startswith("-") for text in texts)


def _is_sql(name: str, value: str | list[str], tool: str) -> bool:
    first = value if isinstance(value, str) else value[0]
    return "sql" in f"{name} {tool.lower()}" or bool(_SQL_START.match(first))


def _edit(left: dict[str, Json], prefix: str = "") -> list[Row]:
    """Like `_edits` and `_mail`, it takes the arguments that it shows out of `left`."""
    # Anthropic's editor ignores these two under any other command.
    if left.get("command", "str_replace") != "str_replace":
        return []
    for old, new in _OLD_AND_NEW:
        # It also takes a missing replacement for an empty one.
        may_lack_new = "command" in left
        if _fits(left.get(old)) and _fits(left.get(new, "" if may_lack_new else None)):
            name = f"{prefix}{old} → {new}" if new in left else f"{prefix}{old}"
            lines = diffs.between(left.pop(old) or None, left.pop(new, "") or None)
            return [Row(name, "diff", lines=lines)]
    return []


def _edits(left: dict[str, Json]) -> list[Row]:
    edits = left.get("edits")
    if not (isinstance(edits, list) and 0 < len(edits) <= _MOST_EDITS):
        return []
    found = []
    for index, edit in enumerate(edits):
        rest, prefix = dict(edit) if isinstance(edit, dict) else {}, f"edits[{index}]."
        if not (diff := _edit(rest, prefix)):
            return []
        found += [*diff, *(Row(prefix + name, "value", value) for name, value in rest.items())]
    del left["edits"]
    return found


def _mail(left: dict[str, Json]) -> list[Row]:
    bodies = [
        name for name in _MAIL_BODIES if isinstance(left.get(name), str) and left[name].strip()
    ]
    if not ("subject" in left and left.keys() & _RECIPIENTS):
        return []
    found = []
    for name in filter(left.__contains__, MAIL_HEADERS):
        value = left.pop(name)
        look = "addresses" if name in _ADDRESSES else "subject"
        found.append(Row(name, look if value else "value", value))
    return found + [Row(name, "mail", left.pop(name)) for name in bodies]


def _fits(value: Json) -> bool:
    return isinstance(value, str) and value.count("\n") <= _MOST_LINES


def _are_texts(value: Json) -> bool:
    """One, or a list of them, and none is blank."""
    texts = value if isinstance(value, list) else [value]
    return bool(texts) and all(isinstance(text, str) and text.strip() for text in texts)


def _lines(text: str, changes: dict[str, str]) -> list[diffs.Line]:
    *lines, last = text.removesuffix("\n").split("\n")
    found = [diffs.Line(changes.get(line[:1], "same"), line) for line in lines]
    change = changes.get(last[:1], "same")
    return [*found, diffs.Line(change, last, has_newline=text.endswith("\n"))]


def _highlighted(text: str, words: re.Pattern[str]) -> Iterator[str]:
    place = 0
    for found in words.finditer(text):
        yield characters.piece(text[place : found.start()])
        yield format_html('<b class="{}">{}</b>', found.lastgroup or "word", found[0])
        place = found.end()
    yield characters.line(text[place:].removesuffix("\n"))
    if text.endswith("\n"):
        yield characters.FINAL_NEWLINE
