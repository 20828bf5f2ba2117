"""Shortens a JSON value for a page, which links to the whole."""

import json

from interlock.protocol.values import Json
from interlock.runs import long_texts
from interlock.runs.long_texts import PREVIEW_CHARACTERS, Preview

# With more members, each one's share of a preview would say too little.
_MOST_MEMBERS = 20
_LONGEST_NAME = 200


def is_text(thing: Json) -> bool:
    return isinstance(thing, str) and thing.strip() != ""


def reads_as_json(thing: Json) -> bool:
    """Whether it is a text that could pass for another value, as "false" and "5" could."""
    if not is_text(thing):
        return False
    try:
        json.loads(thing)
    except (ValueError, RecursionError):
        return False
    return True


def as_text(thing: Json) -> str:
    return thing if is_text(thing) else json.dumps(thing, indent=2, ensure_ascii=False)


def shortened(thing: Json, characters: int = PREVIEW_CHARACTERS) -> Json | Preview:
    """The value itself, if it is short enough."""
    preview = long_texts.preview(as_text(thing), characters)
    return preview if preview.is_cut else thing


def members(thing: Json) -> list[tuple[str, Json | Preview]]:
    """An object's members, which share one preview's length. Empty if it is shown as one text."""
    if not isinstance(thing, dict):
        return []
    sizes = [len(as_text(item)) for item in thing.values()]
    room = PREVIEW_CHARACTERS - sum(map(len, thing))
    if sum(sizes) <= room:
        return list(thing.items())
    if len(thing) > _MOST_MEMBERS or max(map(len, thing)) > _LONGEST_NAME:
        return []
    # The short ones are shown whole, and leave what they do not need to the others.
    sizes.sort()
    while sizes[0] <= room // len(sizes):
        room -= sizes.pop(0)
    return [(name, shortened(item, room // len(sizes))) for name, item in thing.items()]
