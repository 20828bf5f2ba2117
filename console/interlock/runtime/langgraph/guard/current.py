"""The guard of the pass that this executor is making, for the patches to find."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from interlock.runtime.langgraph.guard import shells, tripwire
from interlock.runtime.langgraph.guard.state import Guard, Halted

# Not a context variable: a thread that a tool starts would not inherit one.
_guard: Guard | None = None


@contextmanager
def guarding(guard: Guard) -> Iterator[None]:
    global _guard
    _guard = guard
    try:
        yield
    finally:
        _guard = None
        tripwire.remove_all()
        shells.close()


def guard_if_any() -> Guard | None:
    """None between attempts, and in a process that a tool has forked."""
    return _guard if _guard and _guard.pid == os.getpid() else None


def required_guard() -> Guard:
    if guard := guard_if_any():
        return guard
    raise Halted("A tool or a model was called outside its run's attempt or process.")


def held_tasks() -> list[str]:
    return _guard.held_tasks() if _guard else []
