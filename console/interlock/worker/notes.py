"""Holds an executor's notes for a moment, to share the transaction of what follows."""

import math
import time

from interlock.protocol.wire import Note

_HOLD_SECONDS = 0.05


class Notes:
    def __init__(self) -> None:
        self._held: Note | None = None
        self._due = math.inf

    def add(self, note: Note) -> None:
        if held := self._held:
            tokens = max(held.tokens, note.tokens)
            note = Note(held.items + note.items, held.events + note.events, tokens, note.key)
        self._held = note
        # A client is waiting for events, which the executor has batched already.
        self._due = min(self._due, time.monotonic() + (0 if note.events else _HOLD_SECONDS))

    def seconds_left(self) -> float:
        return max(0, self._due - time.monotonic())

    def take(self) -> Note | None:
        held, self._held, self._due = self._held, None, math.inf
        return held
