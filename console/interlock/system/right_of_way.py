"""Lets a cancel have the processor: for a moment, this process starts none of its bulk work.

A lane keeps threads and connections free, but not the interpreter's lock or the machine's cores.
"""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

# A cancel takes a quarter of this. One that takes longer is waiting for something else.
_LONGEST_SECONDS = 0.2
# A cancel lets go of the interpreter's lock at each statement and message. With Python's 5 ms,
# it then waits that long for each busy thread.
_SWITCH_SECONDS = 0.0005


def switch_threads_sooner() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)


class RightOfWay:
    """After each hold, other work has as long again. So no stream of cancels can starve it."""

    def __init__(self, longest_seconds: float = _LONGEST_SECONDS) -> None:
        self._longest = longest_seconds
        self._holder: object = None
        self._taken_at = self._ends_at = 0.0
        self._changed = threading.Condition()

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._ends_at

    def take(self, holder: object) -> None:
        """It never waits, and does nothing if the last hold was too recent."""
        with self._changed:
            now = time.monotonic()
            if now - self._ends_at >= self._ends_at - self._taken_at:
                self._holder, self._taken_at, self._ends_at = holder, now, now + self._longest

    def release(self, holder: object) -> None:
        with self._changed:
            if holder is self._holder:
                self._holder, self._ends_at = None, min(self._ends_at, time.monotonic())
                self._changed.notify_all()

    def give_way(self) -> None:
        """Waits for the current hold to end. The caller must hold no lock that a cancel needs."""
        if self.is_held:
            with self._changed:
                self._changed.wait(self._ends_at - time.monotonic())

    def paced(self, items: Iterable[Item]) -> Iterator[Item]:
        """Gives way before each item."""
        for item in items:
            self.give_way()
            yield item


OF_CANCELS = RightOfWay()
