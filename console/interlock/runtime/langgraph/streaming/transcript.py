"""Picks the new and the changed messages out of a graph's states."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage

from interlock.protocol import attachments, values
from interlock.protocol.values import Json
from interlock.protocol.wire import Host, Said, Typing
from interlock.runtime.langgraph import histories
from interlock.runtime.langgraph.streaming.plain_states import PlainStates

# Fast enough to read as typing, and a few writes a second at most.
_TYPING_SECONDS = 0.2


class Seen(NamedTuple):
    """An item of a list of messages. Its key is empty if it is not a message."""

    key: str
    message: Any
    # A hash of what the transcript shows of it.
    form: int
    plain: Json


class Transcript:
    def __init__(
        self, host: Host, noted: Iterable[str], plain: PlainStates, *, is_rewound: bool
    ) -> None:
        self._host, self._plain, self._is_rewound = host, plain, is_rewound
        # By namespace, and then by an item's index and the id of its JSON.
        self._seen: dict[str, dict[tuple[int, int], Seen]] = {}
        # False for an `@entrypoint`, which shows what it returns and not what it saves.
        self.shows_all_it_keeps = True
        # By namespace and key: a hash of each message as it was last seen.
        self._forms: dict[tuple[str, str], int] = {}
        self._in_root: set[str] | None = None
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

    def start_from(self, state: Any) -> list[Said]:
        """Takes note of the root graph's state as an attempt finds it, to tell later changes by.
        After a rewind, that state may have earlier forms of messages, which are returned."""
        if self._in_root is not None:
            return []
        messages = self.messages_in("", state)
        self._in_root = set(messages)
        known = [seen for key, seen in messages.items() if key in self._noted]
        self._forms |= {("", seen.key): seen.form for seen in known}
        if not self._is_rewound:
            return []
        return [_said(seen.key, "", seen.message, is_revision=True) for seen in known]

    def messages_in(self, namespace: str, state: Any) -> dict[str, Seen]:
        """By key. Only what has changed since this graph's last state is looked at again."""
        before, now = self._seen.get(namespace, {}), {}
        for items in histories.message_lists_in(state):
            for index, plain in enumerate(self._plain.of(list(items))):
                place = index, id(plain)
                now[place] = before.get(place) or _seen(index, items[index], plain)
        self._seen[namespace] = now
        return {seen.key: seen for seen in now.values() if seen.key}

    def new_among(
        self, namespace: str, messages: dict[str, Seen]
    ) -> list[tuple[BaseMessage, Said]]:
        """The messages that are new, and those that the graph has changed."""
        new = []
        for key, message, form, _ in messages.values():
            if (before := self._forms.get((namespace, key))) == form:
                continue
            is_known = key in self._noted
            self._noted.add(key)
            self._forms[namespace, key] = form
            # A subgraph's message may have been changed on its way to the root graph.
            if not is_known or before is not None or not namespace:
                new.append((message, _said(key, namespace, message, is_revision=is_known)))
        if new:
            self._drafts.clear()
        return new

    def dropped_from(self, root_messages: dict[str, Seen]) -> list[str]:
        """The keys of the messages that the state held before, and holds no more."""
        before, self._in_root = self._in_root or set(), set(root_messages)
        gone = sorted(before - self._in_root) if self.shows_all_it_keeps else []
        for key in gone:
            self._forms.pop(("", key), None)
        return gone


def keys_in(state: Any) -> set[str]:
    lists = histories.message_lists_in(state)
    return {_seen(index, item, None).key for items in lists for index, item in enumerate(items)}


def _seen(index: int, item: Any, plain: Json) -> Seen:
    message = histories.as_message(item)
    if not isinstance(message, BaseMessage):
        return Seen("", item, 0, plain)
    key = values.storable(message.id or values.digest([index, message.type, message.text]))
    return Seen(key, message, _form(message), plain)


def _form(message: BaseMessage) -> int:
    calls = repr(getattr(message, "tool_calls", None))
    return hash((str(message.text), calls, len(_attached(message))))


def _attached(message: BaseMessage) -> list[Any]:
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if attachments.is_block(block)]


def _said(key: str, namespace: str, message: BaseMessage, *, is_revision: bool) -> Said:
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
        attachments=values.plain(_attached(message)),
        model=str(metadata.get("model_name") or metadata.get("model") or ""),
        is_revision=is_revision,
    )
