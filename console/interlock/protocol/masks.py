"""Swaps secret values for placeholders, and back. A placeholder holds a keyed digest."""

import copy
import hmac
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from interlock.protocol import values
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json

PLACEHOLDER = re.compile(r"\[masked:[0-9a-f]{16}\]")
# A shorter value is masked as an argument, but is too common to be looked for in text.
_SHORTEST = 3
# From this length a value is found inside other words too, and a code in any case and grouping.
_DISTINCTIVE = 8


def paths_of(masks: Mapping[str, Sequence[str]], tool: str) -> list[str]:
    """Every pattern that matches adds its own: no entry can unmask what another masks."""
    return sorted({p for name, paths in masks.items() if fnmatchcase(tool, name) for p in paths})


def names_in(masks: Mapping[str, Sequence[str]]) -> set[str]:
    return {path.rpartition(".")[2] for paths in masks.values() for path in paths}


def calls_in(value: Json) -> Iterator[tuple[str, Json]]:
    """The tool calls anywhere in a graph's state."""
    match value:
        case {"name": str(tool), "args": dict(args)}:
            yield tool, args
        case dict() | list() | tuple():
            for item in value.values() if isinstance(value, dict) else value:
                yield from calls_in(item)


class Secrets:
    """One thread's secret values by placeholder. `new` has those found since it was made."""

    def __init__(self, key: bytes, known: dict[str, Json]) -> None:
        self._key, self.known = key, known
        # Under a masked argument's name, even a short value is that secret and no coincidence.
        self.names: set[str] = set()
        self.new: dict[str, Json] = {}
        self._pattern: re.Pattern[str] | None = None

    def digest(self, value: Json) -> str:
        return hmac.new(self._key, values.canonical(value).encode(), "sha256").hexdigest()[:16]

    def learn(self, args: Json, paths: Sequence[str]) -> None:
        for holder, name in _places(args, paths):
            self._placeholder(holder[name])
            for leaf in _leaves(holder[name]):
                # A value recurs as it is, and as Python and JSON would quote it.
                for text in (leaf, repr(leaf)[1:-1], json.dumps(leaf)[1:-1]):
                    self._placeholder(text)

    def hide_args(self, args: Json, paths: Sequence[str]) -> Json:
        hidden = copy.deepcopy(args)
        for holder, name in _places(hidden, paths):
            holder[name] = self._placeholder(holder[name])
        return self.hide(hidden)

    def hide(self, value: Json) -> Json:
        if not self.known:
            return value
        if isinstance(value, dict):
            return {self.hide(key): self._hide_under(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if isinstance(value, str):
            return self._search().sub(lambda found: found[1] or self._placeholder(found[0]), value)
        # A short number stays: a reviewer must see an amount that happens to equal a PIN.
        is_long_number = type(value) in (int, float) and len(str(value)) >= _DISTINCTIVE
        if is_long_number and self._search().fullmatch(str(value)):
            return self._placeholder(value)
        return value

    def _hide_under(self, key: str, value: Json) -> Json:
        if key in self.names and (placeholder := f"[masked:{self.digest(value)}]") in self.known:
            return placeholder
        return self.hide(value)

    def reveal(self, value: Json) -> Json:
        if not self.known:
            return value
        if isinstance(value, dict):
            return {self.reveal(key): self.reveal(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.reveal(item) for item in value]
        if not isinstance(value, str):
            return value
        if value in self.known:
            return self.known[value]
        return PLACEHOLDER.sub(lambda found: str(self.known.get(found[0], found[0])), value)

    def _placeholder(self, value: Json) -> str:
        placeholder = f"[masked:{self.digest(value)}]"
        if placeholder not in self.known:
            self.known[placeholder] = self.new[placeholder] = value
            self._pattern = None
        return placeholder

    def _search(self) -> re.Pattern[str]:
        """Its first group is a placeholder, which stays as it is."""
        if self._pattern is None:
            texts = [v for v in self.known.values() if isinstance(v, str) and len(v) >= _SHORTEST]
            patterns = map(_pattern_for, sorted(texts, key=len, reverse=True))
            self._pattern = re.compile("|".join([f"({PLACEHOLDER.pattern})", *patterns]))
        return self._pattern


def carry_over(proposed: Json, edited: Json, paths: Sequence[str]) -> Json:
    """An edit with the proposed call's masked fields put back. Both are in their masked form.

    Nothing is put back inside a list: its items may have been reordered.
    """
    complete = copy.deepcopy(edited)
    for path in paths:
        *parents, name = path.split(".")
        before, after = proposed, complete
        for parent in parents:
            before = before.get(parent) if isinstance(before, dict) else None
            if isinstance(after, dict):
                # The form has no field at all for an object whose only fields are masked.
                after = after.setdefault(parent, {}) if isinstance(before, dict) else None
        if isinstance(before, dict) and isinstance(after, dict) and name in before:
            after.setdefault(name, before[name])
        old, new = (_values_at(args, parents, name) for args in (proposed, complete))
        dropped = isinstance(before, dict) and before.get(name) is not None and not new
        if dropped or any(value not in (old or [None]) for value in new):
            problem = f"{path} is masked, and cannot be edited."
            advice = "Leave it out, or keep its placeholder if it is inside a list."
            raise Invalid.at({"args": f"{problem} {advice}"})
    for name, value in complete.items():
        # Or an edit could send a secret to wherever the editor can read it.
        if placeholders(value) - placeholders(proposed.get(name)):
            raise Invalid.at({f"args.{name}": "A masked value cannot be moved to another field."})
    return complete


def refuse_placeholders(field: str, typed: Json) -> None:
    """A worker would put the value in its place, and the agent could then be made to show it."""
    if placeholders(typed):
        raise Invalid.at({field: "This holds the placeholder of a masked value. Remove it."})


def _values_at(value: Json, parents: Sequence[str], name: str) -> list[Json]:
    if isinstance(value, list):
        return [found for item in value for found in _values_at(item, parents, name)]
    if not isinstance(value, dict):
        return []
    return _values_at(value.get(parents[0]), parents[1:], name) if parents else [value.get(name)]


def placeholders(value: Json) -> set[str]:
    return set(PLACEHOLDER.findall(json.dumps(value)))


def _places(args: Json, paths: Sequence[str]) -> Iterator[tuple[dict[str, Json], str]]:
    """A path has dots between its names, and passes through lists."""
    if isinstance(args, list):
        for item in args:
            yield from _places(item, paths)
    elif isinstance(args, dict):
        for name, value in args.items():
            if name in paths and value is not None:
                yield args, name
            elif deeper := [p.removeprefix(f"{name}.") for p in paths if p.startswith(f"{name}.")]:
                yield from _places(value, deeper)


def _leaves(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _pattern_for(text: str) -> str:
    code = re.sub("[ -]", "", text)
    if re.fullmatch(f"[0-9A-Za-z]{{{_DISTINCTIVE},64}}", code) and not code.isalpha():
        return f"{re.escape(text)}|(?i:{'[ -]?'.join(code)})"
    if len(text) >= _DISTINCTIVE:
        return re.escape(text)
    return rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
