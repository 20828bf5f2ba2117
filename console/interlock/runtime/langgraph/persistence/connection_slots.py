"""An executor's connection to Postgres, which it gives up while idle if another needs one.

A run spends most of its time in a model or a tool. So a worker's executors share a fixed number of
slots, each a locked byte of one file: the kernel frees the slot of an executor that is killed.
"""

import fcntl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg.rows import DictRow, dict_row

from interlock.database import connections

SLOTS = 32
# The byte after the slots. Those who wait for one share a lock on it.
_BELL = SLOTS
# The steps of a busy run come faster than this.
_IDLE_SECONDS = 0.2
# After this long out of use, a connection is checked. A failover may have left it silent.
_UNCHECKED_SECONDS = 1


class Connection:
    def __init__(self, url: str, slots_file: int) -> None:
        self._url, self._file = url, slots_file
        self._open: connections.Connection[DictRow] | None = None
        self._slot: int | None = None
        self._used_at = 0.0
        self._lock = threading.Lock()

    @contextmanager
    def lent(self) -> Iterator[psycopg.Connection[DictRow]]:
        with self._lock:
            if self._open and not self._works(self._open):
                self._open.close()
                self._open = None
            try:
                self._open = self._open or self._connect()
                yield self._open
            finally:
                self._used_at = time.monotonic()

    @property
    def is_lost(self) -> bool:
        return self._open is None or self._open.closed

    def share_forever(self) -> None:
        """Gives the slot up whenever it is idle and somebody waits for one."""
        while True:
            time.sleep(_IDLE_SECONDS)
            with self._lock:
                is_idle = time.monotonic() - self._used_at >= _IDLE_SECONDS
                if self._slot is not None and is_idle and self._is_wanted():
                    if self._open:
                        self._open.close()
                    fcntl.lockf(self._file, fcntl.LOCK_UN)
                    self._open = self._slot = None

    def _is_wanted(self) -> bool:
        is_silent = self._take(_BELL)
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _BELL)
        return not is_silent

    def _take(self, byte: int) -> bool:
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _wait_for_slot(self) -> int:
        try:
            while (slot := next(filter(self._take, range(SLOTS)), None)) is None:
                fcntl.lockf(self._file, fcntl.LOCK_SH, 1, _BELL)
                time.sleep(0.05)
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _BELL)
        return slot

    def _works(self, connection: connections.Connection[DictRow]) -> bool:
        if time.monotonic() - self._used_at >= _UNCHECKED_SECONDS:
            with suppress(psycopg.Error):
                connection.check()
        # Postgres speaks unasked only to say goodbye.
        return not (connection.closed or connection.has_spoken())

    def _connect(self) -> connections.Connection[DictRow]:
        if self._slot is None:
            self._slot = self._wait_for_slot()
        return connections.connect(self._url, prepare_threshold=1, row_factory=dict_row)
