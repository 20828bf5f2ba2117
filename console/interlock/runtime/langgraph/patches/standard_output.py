"""Keeps masked values out of what agent code prints and logs, which goes to the worker's log.

A logging filter would miss `print`, so the `write` of both standard streams is replaced.
"""

import functools
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

from interlock.protocol.masks import PLACEHOLDER, Secrets
from interlock.protocol.values import Json

# An executor serves many runs, and each remembered value makes every write slower.
_MOST_REMEMBERED = 1000

_secrets = Secrets(os.urandom(32), {})
_lock = threading.RLock()


def withhold(args: Json, paths: Sequence[str]) -> None:
    global _secrets
    if not paths:
        return
    with _lock:
        if len(_secrets.known) > _MOST_REMEMBERED:
            _secrets = Secrets(os.urandom(32), {})
        _secrets.learn(args, paths)


def install() -> None:
    """On the stream objects themselves: logging handlers hold on to those from their import."""
    streams: list[Any] = [sys.stdout, sys.stderr]
    for stream in streams:
        stream.write = functools.partial(_write, stream.write)


def masked(text: str) -> str:
    with _lock:
        return PLACEHOLDER.sub("[masked]", _secrets.hide(text))


def _write(write: Any, text: str) -> int:
    write(masked(text) if _secrets.known else text)
    return len(text)


async def problem() -> str:
    for stream in (sys.stdout, sys.stderr):
        if getattr(stream.write, "func", None) is not _write:
            return "what an agent prints would not be masked"
    return ""
