"""Checks the tables of a TOML file. A mistake is reported with its place and a suggestion."""

import difflib
import tomllib
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from interlock.protocol import durations, values

# Keys, and for an entry of an array of tables its index.
Place: TypeAlias = tuple[str | int, ...]
Settings: TypeAlias = dict[str, Any]
Readers: TypeAlias = dict[str, Callable[[Any], Any]]
# A later moment might not fit in a date.
_LONGEST_WAIT = 3650 * 86400


class Mistake(Exception):
    def __init__(self, place: Place, problem: str) -> None:
        self.place, self.problem = place, problem

    def words(self, text: str) -> str:
        """An entry of an array of tables goes by its name."""
        found: Any = tomllib.loads(text)
        path = ""
        for key in self.place:
            found = found[key] if isinstance(key, int) or key in found else None
            name = found.get("name") if isinstance(found, dict) else None
            if isinstance(key, int):
                path += f'["{name}"]' if isinstance(name, str) else f"[{key + 1}]"
            else:
                path += f".{key}"
        return f"line {_line_of(text, self.place)}: {path[1:]}: {self.problem}"


def suggestion(word: object, known: Iterable[str]) -> str:
    choices = list(known)
    close = difflib.get_close_matches(str(word).lower(), choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


def table(value: Any, place: Place, keys: Iterable[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        heading = ".".join(map(str, place))
        raise Mistake(place, f"This must be a table. Write [{heading}] above its keys.")
    for key in value:
        if keys is not None and key not in keys:
            raise Mistake((*place, key), f"There is no such key. {suggestion(key, keys)}")
    return value


def settings(value: Any, place: Place, readers: Readers) -> Settings:
    """A reader returns the checked value, or raises a ValueError that says what is wrong."""
    found = {}
    for key, given in table(value, place, readers).items():
        try:
            found[key] = readers[key](given)
        except ValueError as error:
            raise Mistake((*place, key), str(error)) from None
    return found


def inline(given: dict[str, Any], readers: Readers) -> Settings:
    """For the reader of a key whose value is a table."""
    try:
        return settings(given, (), readers)
    except Mistake as mistake:
        raise ValueError(f"{mistake.place[0]}: {mistake.problem}") from None


def entries(value: Any, key: str, readers: Readers, required: Iterable[str]) -> list[Settings]:
    """An array of tables, each with a name of its own."""
    if not (isinstance(value, list) and all(isinstance(entry, dict) for entry in value)):
        raise Mistake((key,), f"Write [[{key}]], with two brackets, above each entry.")
    found: list[Settings] = []
    for index, entry in enumerate(value):
        checked = settings(entry, (key, index), {"name": words, **readers})
        if missing := [name for name in ("name", *required) if name not in checked]:
            raise Mistake((key, index), f"It needs a {missing[0]!r}.")
        if any(other["name"] == checked["name"] for other in found):
            raise Mistake((key, index, "name"), "An earlier entry has this name.")
        found.append(checked)
    return found


def words(given: Any) -> str:
    if not (isinstance(given, str) and given.strip() and values.is_one_line(given)):
        raise ValueError("Write one line of text, in quotes.")
    return given.strip()


def patterns(given: Any) -> list[str]:
    if given == []:
        raise ValueError("An empty list matches nothing.")
    return [words(each) for each in (given if isinstance(given, list) else [given])]


def switch(given: Any) -> bool:
    if not isinstance(given, bool):
        raise ValueError("Write true or false, without quotes.")
    return given


def duration(given: Any) -> float:
    if isinstance(given, int | float) and not isinstance(given, bool):
        raise ValueError(f'{given} has no unit. Write it like "{abs(given)}s" or "{abs(given)}m".')
    return durations.seconds(given)


def wait(given: Any) -> float:
    if (seconds := duration(given)) > _LONGEST_WAIT:
        raise ValueError("This is over ten years. Leave it out for no limit.")
    return seconds


def count(given: Any) -> int:
    if type(given) is not int or given < 0:
        raise ValueError(f"{given!r} is not a count. Write a whole number, without quotes.")
    return given


def _line_of(text: str, place: Place) -> int:
    """tomllib keeps no positions. This is the line with which the place comes to exist."""
    lines = text.split("\n")
    for number in range(1, len(lines)):
        try:
            found: Any = tomllib.loads("\n".join([*lines[:number], ""]))
            for key in place:
                found = found[key]
        except (tomllib.TOMLDecodeError, LookupError, TypeError):
            continue
        return number
    return len(lines)
