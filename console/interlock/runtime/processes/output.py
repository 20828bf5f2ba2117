"""Passes what an executor and its processes print on to the worker's log, up to a limit.

They write to pipes, so the limit also holds for programs and for code that is not Python.
"""

import logging
import os
import threading
import time
from contextlib import suppress
from multiprocessing.connection import wait

from interlock.conf import logs
from interlock.protocol.control import Hold
from interlock.protocol.values import MEGABYTE

_STDOUT, _STDERR = 1, 2
# What a pipe holds.
_PIECE = 65536


class Relay:
    def __init__(self, limit_mb: int) -> None:
        """Make it before the fork. A limit of zero leaves both streams as they are."""
        self._limit_mb = limit_mb
        pipes = {stream: os.pipe() for stream in (_STDOUT, _STDERR) if limit_mb}
        # The stream that each end stands for.
        self._read_ends = {ends[0]: stream for stream, ends in pipes.items()}
        self._write_ends = {ends[1]: stream for stream, ends in pipes.items()}
        self._size = 0
        self._is_passing = False
        # The attempt that is running.
        self.hold: Hold | None = None

    def divert(self) -> None:
        """In the executor."""
        for end, stream in self._write_ends.items():
            os.dup2(end, stream)
        for end in (*self._read_ends, *self._write_ends):
            os.close(end)

    def start(self) -> None:
        """In the warden. It has a thread, since a log that nobody reads must not delay a stop."""
        for end in self._write_ends:
            os.close(end)
        threading.Thread(target=self._pass_all, daemon=True).start()

    def settle(self, seconds: float) -> None:
        """Waits until all that was printed is in the log, or for so long."""
        deadline = time.monotonic() + seconds
        while (wait(list(self._read_ends), 0) or self._is_passing) and time.monotonic() < deadline:
            time.sleep(0.001)

    def start_afresh(self) -> None:
        self.hold, self._size = None, 0

    def _pass_all(self) -> None:
        while self._read_ends:
            for end in wait(list(self._read_ends)):
                assert isinstance(end, int)
                self._is_passing = True
                if piece := _read_lines(end):
                    self._pass(self._read_ends[end], piece)
                else:
                    del self._read_ends[end]
                self._is_passing = False

    def _pass(self, stream: int, piece: bytes) -> None:
        left, hold = self._limit_mb * MEGABYTE - self._size, self.hold
        if hold:
            self._size += len(piece)
        if hold is None or len(piece) <= left:
            _write(stream, piece)
        elif left >= 0:
            _write(stream, piece[:left] + b"\n")
            _write(_STDERR, self._notice(hold).encode() + b"\n")

    def _notice(self, hold: Hold) -> str:
        words = (
            f"Run {hold.run_id} has printed over {self._limit_mb} MB (INTERLOCK_MAX_OUTPUT_MB). "
            "The rest of what this attempt prints is left out of the log."
        )
        if not logs.are_json():
            return words
        record = logging.LogRecord(__name__, logging.WARNING, "", 0, words, None, None)
        with logs.about(hold.run_id, hold.attempt_id):
            return logs.JsonFormatter().format(record)


def _read_lines(end: int) -> bytes:
    """It reads on to the end of a long line, so that no other run's output gets into its middle."""
    piece = os.read(end, _PIECE)
    while piece and not piece.endswith(b"\n") and len(piece) < MEGABYTE and wait([end], 0.01):
        if not (more := os.read(end, _PIECE)):
            break
        piece += more
    return piece


def _write(stream: int, data: bytes) -> None:
    with suppress(OSError):
        while data:
            data = data[os.write(stream, data) :]
