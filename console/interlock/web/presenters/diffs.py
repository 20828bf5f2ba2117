"""What an edit changes, argument by argument, with a line diff for long text."""

import difflib
import json
from dataclasses import dataclass

from interlock.protocol import values
from interlock.protocol.values import Json

_CONTEXT_LINES = 2
# Past this many changed lines, matching them up would take seconds. They show as one block.
_MOST_MATCHED = 2000
_ABSENT = object()


@dataclass(frozen=True)
class Line:
    # "removed", "added", "same", or "skipped" for a count of lines that are the same.
    change: str
    text: str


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
            found.append(Change(prefix + name, _diff(_lines(old, as_text), _lines(new, as_text))))
    return found


def _lines(value: Json, as_text: bool) -> list[str]:
    if value is _ABSENT:
        return []
    text: str = value if as_text else json.dumps(value, indent=2, ensure_ascii=False)
    return text.split("\n")


def _diff(old: list[str], new: list[str]) -> list[Line]:
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
    blocks = [("replace", 0, len(removed), 0, len(added))]
    if len(removed) + len(added) <= _MOST_MATCHED:
        blocks = list(difflib.SequenceMatcher(None, removed, added).get_opcodes())
    lines = _same(old[:head], 0, _CONTEXT_LINES)
    for tag, old_from, old_to, new_from, new_to in blocks:
        if tag == "equal":
            lines += _same(removed[old_from:old_to], _CONTEXT_LINES, _CONTEXT_LINES)
        else:
            lines += [Line("removed", text) for text in removed[old_from:old_to]]
            lines += [Line("added", text) for text in added[new_from:new_to]]
    return lines + _same(old[len(old) - tail :], _CONTEXT_LINES, 0)


def _common(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _same(texts: list[str], first: int, last: int) -> list[Line]:
    lines = [Line("same", text) for text in texts]
    skipped = len(lines) - first - last
    if skipped < 2:
        return lines
    return [
        *lines[:first],
        Line("skipped", f"{skipped:,} unchanged lines"),
        *lines[first + skipped :],
    ]
