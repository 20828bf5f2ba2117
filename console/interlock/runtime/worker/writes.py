"""Does an attempt's database work in the lane that fits its size, and never past a cancel."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from interlock.runtime.worker.database import LARGE, LOOK_SECONDS, Cancelled, Lane

Result = TypeVar("Result")

_LARGE_BYTES = 1_000_000


def is_large(size: int) -> bool:
    return size > _LARGE_BYTES


def write(
    lane: Lane, size: int, cancelled: threading.Event, action: Callable[[], Result]
) -> Result:
    """`lane` is for a write of the usual size. Raises `Cancelled` instead of waiting any longer."""
    if not is_large(size):
        return lane.run_unless(cancelled, action)
    if cancelled.is_set():
        raise Cancelled
    # In a thread of its own, so that a cancel need not see it out. It is refused when it comes
    # to lock a run whose attempt has ended.
    aside = ThreadPoolExecutor(1, "large write")
    context = contextvars.copy_context()
    writing = aside.submit(lambda: context.run(LARGE.run_unless, cancelled, action))
    aside.shutdown(wait=False)
    while not wait([writing], LOOK_SECONDS).done:
        if cancelled.is_set():
            raise Cancelled
    return writing.result()
