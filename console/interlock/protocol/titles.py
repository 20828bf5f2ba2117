"""One line that says what a run was asked."""

import json
from collections.abc import Iterator

from interlock.protocol import attachments
from interlock.protocol.values import Json

_LENGTH = 160
# The keys that say most about an input without messages, best first.
_TELLING = ("title", "subject", "question", "query", "topic", "task", "prompt", "message", "text")


def of(input: Json) -> str:
    """`input` has markers for its attachments. A title that was cut ends in an ellipsis."""
    messages = input.get("messages") if isinstance(input, dict) else input
    text = _said_last(messages) or _of_fields(input) or _attached(input) or "(no input)"
    text = " ".join(text.split(maxsplit=_LENGTH)[:_LENGTH])
    return text if len(text) <= _LENGTH else text[: _LENGTH - 1] + "…"


def _said_last(messages: Json) -> str:
    content = last_content(messages)
    return text_of(content).strip() or _attached(content)


def last_content(messages: Json) -> Json:
    """Of the last message that has a text or an attachment. None if there is no such message."""
    for message in reversed(messages if isinstance(messages, list) else [messages]):
        match message:
            case {"content": content} | {"kwargs": {"content": content}} | [str(), content]:
                pass
            case str(content):
                pass
            case _:
                continue
        if text_of(content).strip() or _attached(content):
            return content
    return None


def text_of(content: Json) -> str:
    match content:
        case str(text) | {"type": "text" | "input_text", "text": str(text)}:
            return text
        case list():
            return " ".join(map(text_of, content))
    return ""


def _attached(value: Json) -> str:
    return ", ".join(each.label for each in attachments.listed(value))


def _of_fields(input: Json) -> str:
    fields = list(_fields("", input))
    for wanted in _TELLING:
        for name, value in fields:
            if name.lower() == wanted and isinstance(value, str):
                return value
    texts = [
        (name, value if isinstance(value, str) else json.dumps(value))
        for name, value in fields[:_LENGTH]
    ]
    return " · ".join(f"{name}: {text}" if name else text for name, text in texts)


def _fields(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    """Each plain value, under the nearest key."""
    if attachments.is_attachment(value):
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(key, item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _fields("" if index else name, item)
    elif value is not None and str(value).strip():
        yield name, value
