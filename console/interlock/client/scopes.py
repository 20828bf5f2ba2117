"""Names the thread and the call from outside, so that a guarded function keeps its signature."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from interlock.protocol import values


@dataclass(frozen=True)
class Scope:
    thread: str | None = None
    call_id: str | None = None
    context: Any = None


_current: ContextVar[Scope] = ContextVar("interlock_scope")


def current() -> Scope:
    return _current.get(Scope())


@contextmanager
def scope(
    *, thread: str | None = None, call_id: str | None = None, context: Any = None
) -> Iterator[None]:
    """Guarded calls in this block belong to `thread`, and their cards show `context`.

    Under one `call_id`, a function runs once for the same arguments, in whichever process.
    Whatever is left out is taken from the enclosing block.
    """
    if thread == "" or call_id == "":
        raise ValueError("A thread or a call_id cannot be empty. Leave it out instead.")
    outer = current()
    context = outer.context if context is None else context
    token = _current.set(Scope(thread or outer.thread, call_id or outer.call_id, context))
    try:
        yield
    finally:
        _current.reset(token)


def unique_id(given: str, *distinctions: values.Json) -> str:
    """An id that can be recognised by the given one, and differs if any distinction does."""
    readable = re.sub(r"[^\w.-]", "_", given[:80], flags=re.ASCII)
    return f"{readable}:{values.digest([given, *distinctions])[:24]}"
