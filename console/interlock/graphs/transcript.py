"""Picks the new messages out of a graph's states."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from interlock.graphs import binding
from interlock.protocol import values
from interlock.protocol.wire import Host, Note, Said


class Transcript:
    def __init__(self, host: Host, noted: Iterable[str]) -> None:
        self._host = host
        self._noted = set(noted)

    def see(self, namespace: str, state: Any) -> None:
        new = []
        for index, message in enumerate(binding.messages_in(state)):
            if not isinstance(message, BaseMessage):
                continue
            key = key_of(index, message)
            if key not in self._noted:
                self._noted.add(key)
                new.append(_said(key, namespace, message))
        if new:
            self._host.ask(Note(new))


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
