"""Line diffs: of two texts, and of what an edit changes, argument by argument."""

import dataclasses
import difflib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.html import format_html
from django.utils.safestring import SafeString

from interlock.protocol import values
from interlock.protocol.values import Json
from interlock.web.presenters import characters

_CONTEXT_LINES = 2
# Past this many changed lines, matching them up would take seconds. They show as one block.
_MOST_MATCHED = 2000
_WORDS = re.compile(r"\w+|.", re.DOTALL)
_ABSENT = object()


@dataclass(frozen=True)
class Line:
    # "removed", "added", "same", or "skipped" for a count of lines that are the same.
    change: str
    text: str
    # The stretch in which it differs from the line that it replaces, or that replaces it.
    marked: tuple[int, int] | None = None
    only_spaces_differ: bool = False
    # Of the last line, where only one of the two texts ends with a newline: whether this one does.
    has_newline: bool | None = None
    # The lines that a count stands for.
    folded: str = ""

    @property
    def html(self) -> SafeString:
        html = characters.line(self.text)
        if self.marked:
            start, end = self.marked
            before, inside, after = self.text[:start], self.text[start:end], self.text[end:]
            shows_spaces = self.only_spaces_differ or inside.isspace()
            if shows_spaces or after.strip():
                marked = characters.piece(inside, all_spaces=shows_spaces)
            else:
                marked = characters.line(inside)
            html = format_html(
                "{}<mark>{}</mark>{}", characters.piece(before), marked, characters.line(after)
            )
        return html + characters.FINAL_NEWLINE if self.has_newline else html


@dataclass(frozen=True)
class Change:
    name: str
    lines: list[Line]


def changes(before: dict[str, Json], after: dict[str, Json], prefix: str = "") -> list[Change]:
    found = []
    for name in before | after:
        old, new = before.get(name, _ABSENT), after.get(name, _ABSENT)
        if isinstance(old, dict) and isinstance(new, dict):
            found += changes(old, new, f"{prefix}{name}.")
        elif _ABSENT in (old, new) or values.canonical(old) != values.canonical(new):
            # "5" and 5 must not look alike.
            as_text = all(value is _ABSENT or isinstance(value, str) for value in (old, new))
            found.append(Change(prefix + name, between(_text(old, as_text), _text(new, as_text))))
    return found


def _text(value: Json, as_text: bool) -> str | None:
    if value is _ABSENT:
        return None
    text: str = value if as_text else json.dumps(value, indent=2, ensure_ascii=False)
    return text


def between(old: str | None, new: str | None) -> list[Line]:
    """None has no lines, and an empty text has one."""
    endings = {(text or "").endswith("\n") for text in (old, new)}
    lines = _diff(_lines(old, len(endings) > 1), _lines(new, len(endings) > 1))
    if old is None or new is None:
        # A lone text is taken to have no final newline unless it shows one.
        return [dataclasses.replace(each, has_newline=each.has_newline or None) for each in lines]
    return lines


def _lines(text: str | None, endings_differ: bool) -> list[Line]:
    if text is None:
        return []
    *lines, last = (Line("same", each) for each in text.removesuffix("\n").split("\n"))
    if endings_differ:
        last = dataclasses.replace(last, has_newline=text.endswith("\n"))
    return [*lines, last]


def _diff(old: list[Line], new: list[Line]) -> list[Line]:
    head, tail = _common_ends(old, new)
    removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
    blocks = [("replace", 0, len(removed), 0, len(added))]
    if len(removed) + len(added) <= _MOST_MATCHED:
        blocks = list(difflib.SequenceMatcher(None, removed, added).get_opcodes())
    lines = _same(old[:head], 0, _CONTEXT_LINES)
    for tag, old_from, old_to, new_from, new_to in blocks:
        if tag == "equal":
            lines += _same(removed[old_from:old_to], _CONTEXT_LINES, _CONTEXT_LINES)
        else:
            lines += _replaced(removed[old_from:old_to], added[new_from:new_to])
    return lines + _same(old[len(old) - tail :], _CONTEXT_LINES, 0)


def _replaced(old: list[Line], new: list[Line]) -> list[Line]:
    removed = [dataclasses.replace(line, change="removed") for line in old]
    added = [dataclasses.replace(line, change="added") for line in new]
    if len(old) + len(new) <= _MOST_MATCHED:
        for i, j in _pairs(old, new):
            removed[i], added[j] = _with_marks(removed[i], added[j])
    return removed + added


def _pairs(old: list[Line], new: list[Line]) -> list[tuple[int, int]]:
    """Lines that differ only in white space go together, and the others by their places."""
    a, b = ([_without_spaces(line.text) for line in lines] for lines in (old, new))
    return [
        pair
        for _, i, i_end, j, j_end in difflib.SequenceMatcher(None, a, b).get_opcodes()
        for pair in zip(range(i, i_end), range(j, j_end), strict=False)
    ]


def _with_marks(old: Line, new: Line) -> tuple[Line, Line]:
    old_words, new_words = _WORDS.findall(old.text), _WORDS.findall(new.text)
    head, tail = _common_ends(old_words, new_words)
    start = len("".join(old_words[:head]))
    ending = "".join(old_words[len(old_words) - tail :])
    only_spaces = _without_spaces(old.text) == _without_spaces(new.text)
    if not (only_spaces or old.text[:start].strip() or ending.strip()):
        return old, new

    def with_mark(line: Line) -> Line:
        end = len(line.text) - len(ending)
        marked = (start, end) if end > start else None
        return dataclasses.replace(line, marked=marked, only_spaces_differ=only_spaces)

    return with_mark(old), with_mark(new)


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _common_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """How many items they share at their start, and how many more at their end."""
    head = _common(old, new)
    return head, _common(old[head:][::-1], new[head:][::-1])


def _common(old: Sequence[object], new: Sequence[object]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _same(lines: list[Line], first: int, last: int) -> list[Line]:
    skipped = lines[first : max(len(lines) - last, 0)]
    if len(skipped) < 2:
        return lines
    folded = "\n".join(line.text for line in skipped)
    count = Line("skipped", f"{len(skipped):,} unchanged lines", folded=folded)
    return [*lines[:first], count, *lines[first + len(skipped) :]]
