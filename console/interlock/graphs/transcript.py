"""Picks the new messages out of a graph's states."""

import time
from collections.abc import Iterable
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage

from interlock.graphs import binding
from interlock.protocol import values
from interlock.protocol.wire import Host, Said, Typing

# Fast enough to read as typing, and a few writes a second at most.
_TYPING_SECONDS = 0.2


class Transcript:
    def __init__(self, host: Host, noted: Iterable[str]) -> None:
        self._host = host
        self._noted = set(noted)
        self._drafts: dict[str | None, list[str]] = {}
        self._shown_at = 0.0
        self._has_news = False

    def hear(self, chunk: Any) -> None:
        if not isinstance(chunk, AIMessageChunk):
            return
        if chunk.text:
            self._drafts.setdefault(chunk.id, []).append(str(chunk.text))
            self._has_news = True
        if self._has_news and time.monotonic() - self._shown_at >= _TYPING_SECONDS:
            self._has_news = False
            self._host.ask(Typing("\n\n".join(map("".join, self._drafts.values()))))
            self._shown_at = time.monotonic()

    def new_in(self, namespace: str, state: Any) -> list[tuple[BaseMessage, Said]]:
        new = []
        for index, message in enumerate(binding.messages_in(state)):
            if not isinstance(message, BaseMessage):
                continue
            key = key_of(index, message)
            if key not in self._noted:
                self._noted.add(key)
                new.append((message, _said(key, namespace, message)))
        if new:
            self._drafts.clear()
        return new


def key_of(index: int, message: Any) -> str:
    if not isinstance(message, BaseMessage):
        return ""
    return values.storable(message.id or values.digest([index, message.type, message.text]))


def _said(key: str, namespace: str, message: BaseMessage) -> Said:
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    metadata = message.response_metadata
    return Said(
        key=key,
        namespace=namespace,
        role=message.type,
        name=message.name or "",
        text=values.plain(message.text),
        is_error=isinstance(message, ToolMessage) and message.status == "error",
        tool_calls=values.plain([{"name": call["name"], "args": call["args"]} for call in calls]),
        model=str(metadata.get("model_name") or metadata.get("model") or ""),
    )
