"""Reads the bodies that a feed's receiver has saved, in whichever way it has saved them."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from interlock.protocol.errors import SetupError
from interlock.protocol.values import Json

_DECODER = json.JSONDecoder()
# Files that were joined have a byte order mark in the middle.
_BLANK = " \t\r\n\ufeff"
_LITTER = ("thumbs.db", "desktop.ini")
_IF_CUT = (
    "If the receiver was cut off while it wrote a body, remove only that part. A body that was "
    "not confirmed is sent again, and may follow on the same line."
)
_IF_FOREIGN = "Give only files with bodies of the feed, and unpack any that are compressed."


def records(path: Path) -> Iterator[Json]:
    """The entries and seals in a file, or in all files below a folder."""
    try:
        for file in _files(path):
            with file.open("rb") as raw:
                for place, value in _values(raw, file):
                    yield from _records(value, place)
    except OSError as error:
        raise SetupError(f"Cannot read {error.filename or path}: {error.strerror}.") from None


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for each in sorted(path.iterdir()):
        if not each.name.startswith(".") and each.name.lower() not in _LITTER:
            yield from _files(each)


def _values(raw: io.BufferedReader, file: Path) -> Iterator[tuple[str, Json]]:
    """Line by line, so that JSON Lines take little memory. An indented file is read whole."""
    with io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors="replace") as text:
        for number, line in enumerate(text, start=1):
            try:
                found = _decoded(line, number, file)
            except SetupError:
                found = _decoded(line + text.read(), number, file)
            yield from ((f"{file}, line {number}", value) for value in found)


def _decoded(text: str, number: int, file: Path) -> list[Json]:
    found, position = [], 0
    while position < len(text):
        if text[position] in _BLANK:
            position += 1
            continue
        try:
            value, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError):
            number += text.count("\n", 0, position)
            advice = _IF_CUT if text[position] in "{[" else _IF_FOREIGN
            raise SetupError(f"{file}, line {number}: this is not JSON. {advice}") from None
        found.append(value)
    return found


def _records(value: Json, place: str) -> Iterator[Json]:
    match value:
        case list():
            for each in value:
                yield from _records(each, place)
        case {"data": {"entries": list()} as data}:
            yield from _records(data, place)
        case {"entries": list(entries)}:
            yield from (_numbered(entry, place) for entry in entries)
            if value.get("seal"):
                yield _numbered(value["seal"], place)
        case {"type": "entry" | "seal"} | {"seq": _, "hash": _}:
            yield _numbered(value, place)
        case {"type": "opening" | "closing"} | {"type": str(), "data": dict()}:
            # The frame of an export, or a notification that went to the same receiver.
            pass
        case _:
            raise SetupError(f"{place}: this is not a body of the audit feed.")


def _numbered(record: Json, place: str) -> Json:
    match record:
        case {"seq": int(seq), "hash": str()} if 0 < seq < 2**63:
            return record
    raise SetupError(f"{place}: an entry or a seal lacks its `seq` or its `hash`.")
