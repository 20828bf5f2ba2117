"""Measures the memory of all that is below a warden.

A limit on address space would not do: it counts what libraries only reserve, it is per process,
and the agent's code could catch the error that it causes.
"""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from interlock.protocol.values import MEGABYTE

_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


class Gauge:
    def __init__(self) -> None:
        # The executor begins with the same pages as its warden: those of the imported agents.
        self._shared = _resident(os.getpid())

    def has_over(self, executor: int, megabytes: float) -> bool:
        """The executor alone."""
        return _resident(executor) - self._shared > megabytes * MEGABYTE

    def is_over(self, megabytes: float) -> bool:
        below, limit = _descendants(os.getpid()), megabytes * MEGABYTE
        if sum(map(_resident, below)) - self._shared <= limit:
            return False
        # That has counted the pages which forked processes share once for each. This costs more.
        return len(below) == 1 or sum(map(_proportional, below)) > limit


def _descendants(pid: int) -> list[int]:
    if not _LISTS_CHILDREN:
        return [each.pid for each in psutil.Process(pid).children(recursive=True)]
    # psutil would read about every process of the machine.
    children: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                children += map(
                    int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
                )
    return children + [below for child in children for below in _descendants(child)]


def _resident(pid: int) -> int:
    """Without the pages of files, which the kernel can take back."""
    with suppress(psutil.Error):
        found = psutil.Process(pid).memory_info()
        return int(found.rss - getattr(found, "shared", 0))
    return 0


def _proportional(pid: int) -> int:
    try:
        found = psutil.Process(pid).memory_full_info()
    except psutil.Error:
        return _resident(pid)
    return int(getattr(found, "pss", found.uss))
