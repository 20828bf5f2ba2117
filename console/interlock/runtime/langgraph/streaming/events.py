"""What a graph streams, as the events that an Agent Server client has asked for."""

from collections.abc import Collection, Mapping
from typing import Any

from langchain_core.messages import BaseMessageChunk

from interlock.protocol import values
from interlock.protocol.values import Json

_PARTIAL = "messages/partial"


class Events:
    def __init__(self, modes: Collection[str], *, subgraphs: bool) -> None:
        self._modes, self._subgraphs = modes, subgraphs
        self._waiting: list[tuple[str, Json]] = []
        self._drafts: dict[str | None, Any] = {}

    @property
    def graph_modes(self) -> set[str]:
        return {mode.removesuffix("-tuple") for mode in self._modes}

    @property
    def are_waiting(self) -> bool:
        return bool(self._waiting)

    def take(self) -> list[tuple[str, Json]]:
        taken, self._waiting = self._waiting, []
        return taken

    def add(self, namespace: str, mode: str, data: Any) -> None:
        if mode not in self.graph_modes or (namespace and not self._subgraphs):
            return
        suffix = f"|{namespace}" if namespace else ""
        if mode == "messages":
            if "messages-tuple" in self._modes:
                self._waiting.append((mode + suffix, values.plain(data)))
            if "messages" in self._modes:
                self._add_to_draft(*data)
            return
        if mode in ("checkpoints", "tasks") and isinstance(data, Mapping):
            # A config holds the caller's settings, which may be keys.
            data = {k: _place(v) if k.endswith("config") else v for k, v in data.items()}
        self._waiting.append((mode + suffix, values.plain(data)))

    def _add_to_draft(self, message: Any, metadata: Any) -> None:
        """The older form, in which each event has all of the message so far."""
        key = getattr(message, "id", None)
        if key not in self._drafts:
            self._waiting.append(("messages/metadata", values.plain({key: {"metadata": metadata}})))
        is_chunk = isinstance(message, BaseMessageChunk)
        draft = self._drafts.get(key)
        self._drafts[key] = draft + message if is_chunk and draft else message
        match self._waiting:
            case [*_, (name, [{"id": last}])] if name == _PARTIAL and last == key:
                self._waiting.pop()
        shown = values.plain(self._drafts[key])
        if is_chunk:
            shown["type"] = shown["type"].removesuffix("MessageChunk").lower()
        self._waiting.append((_PARTIAL if is_chunk else "messages/complete", [shown]))


def _place(config: Any) -> Json:
    options = config["configurable"] if config else {}
    names = ("thread_id", "checkpoint_ns", "checkpoint_id")
    return config and {"configurable": {name: options.get(name) for name in names}}
