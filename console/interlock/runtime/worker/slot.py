"""A worker's handle on one warden and its executor."""

import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from uuid import UUID

from interlock.protocol.clock import LEASE, WorkClock
from interlock.protocol.control import (
    Catalogue,
    Clean,
    Drain,
    Hold,
    Killing,
    Release,
    Stop,
    Stopped,
)
from interlock.runs.attempts import note_killing
from interlock.runtime.worker.database import through_outages

# The warden acts this long before the lease ends, so the executor is gone before another starts.
_MARGIN_SECONDS = 5


class Slot:
    """Any thread may hold, drain or ask for a stop. Only the attempt's own thread reads."""

    def __init__(self, warden: Connection, executor: Connection, catalogue: Catalogue) -> None:
        self.warden, self.executor, self.catalogue = warden, executor, catalogue
        self.executor_pid: int = warden.recv().executor_pid
        self.attempt_id: UUID | None = None
        self.stopped: Stopped | None = None
        self.idle_since = time.monotonic()
        # How long the current attempt has worked.
        self.clock = WorkClock()
        self._stop_asked = False
        self._lock = threading.RLock()

    @property
    def reusable(self) -> bool:
        return not (self._stop_asked or self.stopped or self.warden.poll())

    def begin(self, attempt_id: UUID, claimed_at: float) -> None:
        self.clock = WorkClock()
        self.attempt_id = attempt_id
        self.hold(attempt_id, claimed_at)

    def hold(self, attempt_id: UUID, renewed_at: float) -> None:
        deadline = renewed_at + LEASE.total_seconds() - _MARGIN_SECONDS
        if self._tell(Hold(str(attempt_id), deadline), attempt_id):
            self.clock.beat()

    def drain(self) -> None:
        self._tell(Drain())

    def ask_to_stop(self, reason: str, attempt_id: UUID | None = None) -> None:
        """With `attempt_id`, it spares a slot that has gone on to another run."""
        with self._lock:
            self._stop_asked |= self._tell(Stop(reason), attempt_id)

    def stop(self, reason: str) -> Stopped:
        """Returns once nothing below the warden is alive."""
        self.ask_to_stop(reason)
        while self.stopped is None:
            self._listen()
        return self.stopped

    def release(self) -> None:
        """Has the warden look for leftovers. If it finds any, the slot is stopped on return."""
        with self._lock:
            self._tell(Release())
            self.attempt_id = None
        while isinstance(self._listen(), Killing):
            pass

    def close(self) -> None:
        with self._lock:
            self.warden.close()
            self.executor.close()

    def _tell(self, message: object, attempt_id: UUID | None = None) -> bool:
        with self._lock:
            if attempt_id not in (None, self.attempt_id):
                return False
            with suppress(OSError):
                self.warden.send(message)
            return True

    def _listen(self) -> Clean | Killing | Stopped:
        try:
            answer: Clean | Killing | Stopped = self.warden.recv()
        except (EOFError, OSError):
            # The executor dies with its warden. What it started can only be found by its group.
            with suppress(OSError):
                os.killpg(self.executor_pid, signal.SIGKILL)
            answer = Stopped("The warden died.", crash=True, confirmed=False)
        if isinstance(answer, Stopped):
            self.stopped = answer
        elif isinstance(answer, Killing) and self.attempt_id:
            through_outages(note_killing, self.attempt_id)
        return answer
