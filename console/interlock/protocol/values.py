"""JSON on its way in from people, and Python values on their way out of agents."""

import base64
import dataclasses
import datetime
import enum
import hashlib
import json
import math
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from pydantic import BaseModel

from interlock.protocol.errors import Invalid

Json: TypeAlias = Any

MAX_BODY = 1024 * 1024
# As the limits in MB count it.
MEGABYTE = 1024 * 1024
MAX_DEPTH = 100
_TOO_DEEP = f"The JSON is nested deeper than {MAX_DEPTH} levels. Send a flatter value."
_ADDRESS = re.compile(" at 0x[0-9a-f]+>")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_IN_A_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def parse(text: str | bytes) -> Json:
    """Strict JSON: what could be read in two ways, or not be stored, is refused."""
    try:
        if isinstance(text, str):
            text = text.removeprefix("\ufeff")
        value = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Invalid(f"This is not valid JSON: {error.msg} ({place}).") from None
    except UnicodeDecodeError:
        raise Invalid("This is not valid JSON: it must be encoded as UTF-8.") from None
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    except ValueError:
        raise Invalid("A number has too many digits. Send it as a string.") from None
    check(value)
    return value


def without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for key, value in pairs:
        if key in found:
            raise Invalid(f"The key {key!r} appears twice. Keep one.")
        found[key] = value
    return found


def check(value: Json, *, allow_nul: bool = True, depth: int = 1) -> None:
    """Refuses what a checkpoint cannot hold, before it can break a thread."""
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise Invalid(_TOO_DEEP)
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            check(item, allow_nul=allow_nul, depth=depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise Invalid("NaN and infinity are not JSON numbers. Send a finite number.")
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise Invalid("A whole number does not fit in 64 bits. Send it as a string.")
    elif isinstance(value, str) and (
        found := (_SURROGATE if allow_nul else _UNSTORABLE).search(value)
    ):
        raise Invalid(f"The character U+{ord(found[0]):04X} cannot be stored. Remove it.")


def plain(value: object, _within: tuple[int, ...] = ()) -> Json:
    """Any Python value as JSON. Dates become ISO strings and decimals exact strings."""
    if isinstance(value, enum.Enum):
        return plain(value.value, _within)
    if value is None or isinstance(value, bool):
        return value
    # Subclasses are reduced to their base, so that the result unpickles without agent code.
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if id(value) in _within or len(_within) > 2 * MAX_DEPTH:
        return "(nested too deeply to show)"
    within = (*_within, id(value))
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(plain(key, within)): plain(item, within) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((plain(item, within) for item in value), key=canonical)
    if isinstance(value, list | tuple):
        return [plain(item, within) for item in value]
    # An address would make the same value look different in every process.
    return _ADDRESS.sub(">", str(value))


def canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(value: Json) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def storable(text: str) -> str:
    """Text for a Postgres text column, which refuses NUL and lone surrogates."""
    return _UNSTORABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def is_one_line(text: str) -> bool:
    """Unlike `isprintable`, this takes the spaces and joiners of other scripts."""
    return not _NOT_IN_A_LINE.search(text)
