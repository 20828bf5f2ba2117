"""Database connections that are set aside for one kind of work, which no other kind can take.

Work outside any lane shares the pool in `settings.DATABASES`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Lane:
    name: str
    # The most that it opens.
    connections: int


_current: ContextVar[Lane | None] = ContextVar("interlock_lane", default=None)


def current() -> Lane | None:
    return _current.get()


@contextmanager
def within(lane: Lane | None) -> Iterator[None]:
    """A connection that is taken in this block comes from the lane's own pool."""
    outer = _current.set(lane)
    try:
        yield
    finally:
        _current.reset(outer)
