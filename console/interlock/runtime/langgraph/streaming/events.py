"""What a graph streams, as the events that an Agent Server client has asked for."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessageChunk

from interlock.protocol import values
from interlock.protocol.cutting import Cutter
from interlock.protocol.pieces import Reference
from interlock.protocol.values import Json
from interlock.protocol.wire import Job
from interlock.runtime.langgraph.streaming.plain_states import PlainStates

_PARTIAL = "messages/partial"
# For each of LangGraph's tool events: the Agent Server's name, and both names of what it carries.
_TOOL_EVENTS = {
    "tool-started": ("on_tool_start", "input", "input"),
    "tool-output-delta": ("on_tool_event", "delta", "data"),
    "tool-finished": ("on_tool_end", "output", "output"),
    "tool-error": ("on_tool_error", "message", "error"),
}


class Events:
    def __init__(self, job: Job, plain: PlainStates, cutter: Cutter, *, has_masks: bool) -> None:
        self._plain, self._cutter = plain, cutter
        self._modes, self._subgraphs = job.stream_modes, job.stream_subgraphs
        self._settings, self._has_masks = job.options.settings, has_masks
        self._wanted = {mode.removesuffix("-tuple") for mode in self._modes}
        self._waiting: list[tuple[str, Json | Reference]] = []
        self._drafts: dict[str | None, Any] = {}
        self._tool_names: dict[str, str] = {}

    @property
    def graph_modes(self) -> set[str]:
        """`events` comes from a callback. A LangGraph without `tools`, such as 1.0, ignores it."""
        return self._wanted - {"events"}

    @property
    def are_waiting(self) -> bool:
        return bool(self._waiting)

    def take(self) -> list[tuple[str, Json | Reference]]:
        taken, self._waiting = self._waiting, []
        return taken

    def add(self, namespace: str, mode: str, data: Any) -> None:
        if mode not in self._wanted or (namespace and not self._subgraphs):
            return
        if self._has_masks and _is_a_fragment(mode, data):
            return
        name = f"{mode}|{namespace}" if namespace else mode
        if mode == "messages":
            message, metadata = data[0], self._without_settings(data[1])
            if "messages-tuple" in self._modes:
                self._add(name, (message, metadata))
            if "messages" in self._modes:
                self._add_to_draft(message, metadata)
            return
        if mode == "tools":
            data = self._tool_event(data)
        elif mode == "debug":
            data = {**data, "payload": self._shareable(data["payload"])}
        elif mode in ("checkpoints", "tasks", "events"):
            data = self._shareable(data)
        self._add(name, data)

    def _add(self, name: str, data: Any) -> None:
        shown = self._plain.of(data)
        # Pieces last as long as the thread, so they are only for what its state holds anyway.
        if (mode := name.partition("|")[0]) != "custom":
            shown = self._cutter.shrunk(shown, name if name == mode else f"{mode} in a subgraph")
        self._waiting.append((name, shown))

    def _shareable(self, event: Mapping[str, Any]) -> dict[str, Any]:
        """A config holds the caller's settings, which may be keys, and metadata copies them."""
        shown = {k: _place(v) if k.endswith("config") else v for k, v in event.items()}
        if "metadata" in shown:
            shown["metadata"] = self._without_settings(shown["metadata"])
        return shown

    def _without_settings(self, metadata: Mapping[str, Any] | None) -> dict[str, Any]:
        return {k: v for k, v in (metadata or {}).items() if k not in self._settings}

    def _tool_event(self, data: Any) -> Any:
        if data.get("event") not in _TOOL_EVENTS:
            # It comes from a `RemoteGraph`, and so has this form already.
            return data
        event, ours, theirs = _TOOL_EVENTS[data["event"]]
        id = data["tool_call_id"]
        if "tool_name" in data:
            self._tool_names[id] = data["tool_name"]
        name = self._tool_names.get(id, "")
        return {"event": event, "toolCallId": id, "name": name, theirs: data.get(ours)}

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
        if not is_chunk:
            self._add("messages/complete", [message])
            return
        shown = values.plain(self._drafts[key])
        shown["type"] = shown["type"].removesuffix("MessageChunk").lower()
        self._waiting.append((_PARTIAL, [shown]))


def _is_a_fragment(mode: str, data: Any) -> bool:
    """A secret that is spread over several events could not be found and masked."""
    if mode == "events":
        return bool(data["event"].endswith("_stream"))
    return mode == "tools" and data.get("event") in ("tool-output-delta", "on_tool_event")


def _place(config: Any) -> Json:
    options = config["configurable"] if config else {}
    names = ("thread_id", "checkpoint_ns", "checkpoint_id")
    return config and {"configurable": {name: options.get(name) for name in names}}
