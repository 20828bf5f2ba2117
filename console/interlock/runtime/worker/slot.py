"""A worker's handle on one warden and its executor."""

import math
import os
import select
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any
from uuid import UUID

from django.db import Error

from interlock.models import Attempt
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
from interlock.runtime.worker.database import STOPS
from interlock.system import right_of_way

CANCELLED = "The run was cancelled."

# The warden acts this long before the lease ends, so the executor is gone before another starts.
_MARGIN_SECONDS = 5
# A warden needs its grace of at most 3 s to stop everything, and a moment for anything else.
_HEED_SECONDS = 4
_ANSWER_SECONDS = 10


class Slot:
    """Any thread may hold, drain or ask for a stop, and none of those ever waits for the warden.
    Only the attempt's own thread reads."""

    def __init__(self, warden: Connection, executor: Connection, catalogue: Catalogue) -> None:
        self.warden, self.executor, self.catalogue = warden, executor, catalogue
        self.executor_pid: int = self._receive().executor_pid
        # From the claim until the ending is recorded, which is how long the lease is needed.
        self.attempt_id: UUID | None = None
        self.cancelled = threading.Event()
        self.stopped: Stopped | None = None
        # Of the policy that its executor was last sent.
        self.policy_digest: str | None = None
        self.idle_since = time.monotonic()
        # How long the current attempt has worked.
        self.clock = WorkClock()
        self._run_id = ""
        self._is_released = True
        self._stop_asked_at = math.inf
        self._lock = threading.RLock()

    @property
    def reusable(self) -> bool:
        is_stopping = self._stop_asked_at < math.inf or self.stopped is not None
        return not (is_stopping or self.attempt_id or self.warden.poll())

    @property
    def is_unheeded(self) -> bool:
        """Whether a stop was asked for so long ago that the warden should be done."""
        return time.monotonic() - self._stop_asked_at > _HEED_SECONDS

    def begin(self, attempt: Attempt, claimed_at: float) -> None:
        with self._lock:
            self.clock = WorkClock()
            self._run_id, self.attempt_id = str(attempt.run_id), attempt.pk
            self._is_released = False
            self.hold(attempt.pk, claimed_at)

    def hold(self, attempt_id: UUID, renewed_at: float) -> None:
        with self._lock:
            if attempt_id == self.attempt_id and not self._is_released:
                deadline = renewed_at + LEASE.total_seconds() - _MARGIN_SECONDS
                self._tell(Hold(self._run_id, str(attempt_id), deadline))
                self.clock.beat()

    def cancel(self, attempt_id: UUID) -> None:
        """It spares a slot that has gone on to another run."""
        with self._lock:
            if attempt_id == self.attempt_id and not self.cancelled.is_set():
                self.cancelled.set()
                right_of_way.OF_CANCELS.take(self)
                self.ask_to_stop(CANCELLED)

    def lose(self, attempt_id: UUID) -> None:
        """The lease is gone. After a release, that only means that the ending has been recorded."""
        with self._lock:
            if attempt_id == self.attempt_id and not self._is_released:
                self.ask_to_stop("The attempt lost its lease.")

    def drain(self) -> None:
        self._tell(Drain())

    def ask_to_stop(self, reason: str) -> None:
        with self._lock:
            self._stop_asked_at = min(self._stop_asked_at, time.monotonic())
            self._tell(Stop(reason))

    def stop(self, reason: str) -> Stopped:
        """Returns once nothing below the warden is alive, or nobody can say so any more."""
        self.ask_to_stop(reason)
        while self.stopped is None:
            self._listen()
        return self.stopped

    def release(self) -> None:
        """Has the warden look for leftovers. If it finds any, the slot is stopped on return."""
        with self._lock:
            self._tell(Release())
            self._is_released = True
        while isinstance(self._listen(), Killing):
            pass

    def finish(self) -> None:
        with self._lock:
            self.attempt_id = None
            right_of_way.OF_CANCELS.release(self)

    def close(self) -> None:
        with self._lock:
            self.warden.close()
            self.executor.close()

    def _tell(self, message: object) -> None:
        """A warden that has left its channel unread until it is full misses this. When it wakes
        up, its hold has run out, and it stops everything."""
        with self._lock, suppress(OSError):
            poll = select.poll()
            poll.register(self.warden, select.POLLOUT)
            if poll.poll(0):
                self.warden.send(message)

    def _receive(self) -> Any:
        # Second by second, so that the time for which the whole machine was frozen does not count.
        if not any(self.warden.poll(1) for _ in range(_ANSWER_SECONDS)):
            raise TimeoutError
        return self.warden.recv()

    def _listen(self) -> Clean | Killing | Stopped:
        try:
            answer: Clean | Killing | Stopped = self._receive()
        except (EOFError, OSError) as error:
            # What the executor has started can only be found by its group.
            with suppress(OSError):
                os.killpg(self.executor_pid, signal.SIGKILL)
            how = "did not answer" if isinstance(error, TimeoutError) else "died"
            answer = Stopped(f"The warden {how}.", crash=True, confirmed=False)
        if isinstance(answer, Stopped):
            self.stopped = answer
        elif isinstance(answer, Killing) and self.attempt_id and not self._is_released:
            with suppress(Error):
                STOPS.run(note_killing, self.attempt_id)
        return answer
