"""Finds the images and files in a value, and swaps their content for a marker with its digest.

It knows the content blocks of LangChain (Python and JavaScript), OpenAI, Anthropic and MCP, and a
`data:` address anywhere.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from interlock.protocol.values import Json

# `attachment` stands for base64, and `text` for the text itself. The number counts bytes.
_MARKER = re.compile(r"\[(attachment|text):sha256:([0-9a-f]{64}):(\d{1,12})\]")
_DATA_URL = re.compile(r"data:([^,;]{0,200})[^,]{0,200};base64,")
_KINDS = {
    *("image", "file", "audio", "video", "text-plain", "document", "media"),
    *("image_url", "input_image", "input_file", "input_audio"),
}
# A block has its fields in itself, or in one of these.
_INNER = ("source", "file", "image_url", "input_audio")
_CONTENT = ("base64", "data", "file_data", "text")
_ADDRESS = ("url", "image_url", "file_url", "file_id")
_TYPE = ("mime_type", "mimeType", "media_type")
_LONGEST_NAME = 200


@dataclass(frozen=True, kw_only=True)
class Attached:
    """What a page says of one attachment. All but the digest and the size is its sender's word."""

    name: str = ""
    media_type: str = ""
    digest: str = ""
    size: int = 0
    # Where it is, if its content was not sent.
    address: str = ""

    @property
    def label(self) -> str:
        return self.name or ("Image" if self.media_type.startswith("image") else "File")


def is_block(value: Json) -> bool:
    return isinstance(value, dict) and isinstance(kind := value.get("type"), str) and kind in _KINDS


def is_attachment(value: Json) -> bool:
    """Of a value that has been split."""
    return _attached(value) is not None


def split(value: Json) -> tuple[Json, dict[str, bytes]]:
    """The value with markers, and the content that they stand for, by its SHA-256."""
    contents: dict[str, bytes] = {}

    def mark(text: str, is_base64: bool) -> str:
        decoded = _decoded(text) if is_base64 else None
        content = text.encode(errors="surrogatepass") if decoded is None else decoded
        digest = hashlib.sha256(content).hexdigest()
        contents[digest] = content
        return f"[{'text' if decoded is None else 'attachment'}:sha256:{digest}:{len(content)}]"

    return _changed(value, mark), contents


def without_content(value: Json) -> Json:
    return split(value)[0]


def joined(value: Json, contents: Mapping[str, bytes]) -> Json:
    """Undoes `split`. A marker whose content is not given stays."""

    def fill(text: str, _: bool) -> str:
        found = _MARKER.fullmatch(text)
        if not found or (content := contents.get(found[2])) is None:
            return text
        if found[1] == "text":
            return content.decode(errors="surrogatepass")
        return base64.b64encode(content).decode()

    return _changed(value, fill)


def digests_in(value: Json) -> set[str]:
    digests = set()

    def note(text: str, _: bool) -> str:
        if found := _MARKER.fullmatch(text):
            digests.add(found[2])
        return text

    _changed(value, note)
    return digests


def listed(value: Json) -> Iterator[Attached]:
    """The attachments of a value that has been split."""
    if attached := _attached(value):
        yield attached
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from listed(item)


def _attached(value: Json) -> Attached | None:
    if isinstance(value, str):
        return _stored(value) if _DATA_URL.match(value) else None
    return _of_block(value) if is_block(value) else None


def _changed(value: Json, change: Callable[[str, bool], str], in_block: bool = False) -> Json:
    """`change` gets each attachment's content, and whether that is meant as base64."""
    if isinstance(value, str) and (start := _DATA_URL.match(value)):
        return start[0] + change(value[start.end() :], True)
    if isinstance(value, list):
        return [_changed(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    in_block = in_block or is_block(value)
    return {
        key: change(item, key != "text" and value.get("type") != "text")
        if in_block and _is_content(value, key)
        else _changed(item, change, in_block and key in _INNER)
        for key, item in value.items()
    }


def _is_content(holder: dict[str, Json], key: str) -> bool:
    text = holder[key]
    if key not in _CONTENT or not isinstance(text, str) or not text or _DATA_URL.match(text):
        return False
    if key == "text":
        return holder.get("type") == "text-plain" or "source_type" in holder
    # A project's own record may well have a `type` and `data`.
    return key != "data" or not is_block(holder) or bool(holder.keys() & {*_TYPE, "source_type"})


def _decoded(text: str) -> bytes | None:
    try:
        return base64.b64decode(text.replace("\r", "").replace("\n", ""), validate=True)
    except ValueError:
        return None


def _of_block(block: dict[str, Json]) -> Attached | None:
    parts = [block, *(block.get(key) for key in (*_INNER, "metadata", "extras"))]

    def texts(*keys: str) -> list[str]:
        found = [part.get(key) for key in keys for part in parts if isinstance(part, dict)]
        return [text for text in found if isinstance(text, str) and text]

    name = next(iter(texts("filename", "name", "title")), "")[:_LONGEST_NAME]
    media_type = next(iter(texts(*_TYPE)), "")[:_LONGEST_NAME]
    media_type = media_type or ("image" if "image" in block["type"] else "")
    for text in texts(*_CONTENT, *_ADDRESS):
        if attached := _stored(text, name, media_type):
            return attached
    if addresses := texts("id") if block.get("source_type") == "id" else texts(*_ADDRESS):
        return Attached(name=name, media_type=media_type, address=addresses[0][:2000])
    return None


def _stored(text: str, name: str = "", media_type: str = "") -> Attached | None:
    start = _DATA_URL.match(text)
    if found := _MARKER.fullmatch(text, start.end() if start else 0):
        media_type = start[1] if start else media_type
        return Attached(name=name, media_type=media_type, digest=found[2], size=int(found[3]))
    return None
