"""How a worker's threads share the database: each kind of work has a lane, and waits out an outage.

A lane lets a fixed number of threads in. Together the lanes are as wide as the pool of connections,
so whatever fills one of them leaves the others free.
"""

import functools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import ParamSpec, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, Error, connection, connections

from interlock.database import failures
from interlock.database.sweeps import postgres_answers

logger = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_RETRY_SECONDS = 0.5
# How soon a thread that waits for its turn notices a cancel. Its executor is being killed by then.
LOOK_SECONDS = 0.1
# A lane that is full, and has finished nothing for this long, is stuck.
STUCK_SECONDS = 10
# The next sweep asks again.
_INTERRUPT_SECONDS = 1


class Cancelled(Exception):
    """The run was cancelled while its work was waiting, and the work may not have been done."""


class _Turn:
    """A thread's time in a lane, during which another thread may interrupt its statement."""

    def __init__(self, cancelled: threading.Event) -> None:
        self.cancelled = cancelled
        self._database = connections[DEFAULT_DB_ALIAS]
        # Once the connection is back in the pool, the statement would be another run's.
        self._lock = threading.Lock()
        self._is_over = False

    def interrupt(self) -> None:
        with self._lock, suppress(psycopg.Error):
            if not self._is_over and (held := self._database.connection):
                held.cancel_safe(timeout=_INTERRUPT_SECONDS)

    def end(self) -> None:
        with self._lock:
            self._is_over = True
        # Back to the pool: a running attempt keeps no connection.
        connection.close()


class Lane:
    """What it runs must be safe to repeat after a commit, and must not enter a lane itself."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._turns = threading.Semaphore(width)
        # The threads that have a turn or wait for one.
        self._present = 0
        self._moved_at = time.monotonic()
        self._inside: set[_Turn] = set()
        self._lock = threading.Lock()

    @property
    def is_stuck(self) -> bool:
        return self._present >= self.width and time.monotonic() - self._moved_at > STUCK_SECONDS

    def run(
        self, action: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return self.run_unless(threading.Event(), functools.partial(action, *args, **kwargs))

    def run_unless(self, cancelled: threading.Event, action: Callable[[], Result]) -> Result:
        """Waits for as long as Postgres is away. Failing while it is there counts as a try."""
        tries = 0
        with self._counted():
            while True:
                try:
                    with self._turn(cancelled):
                        result = action()
                    self._moved_at = time.monotonic()
                    return result
                except Error as error:
                    tries += 1
                    if tries >= _most_tries(error):
                        raise
                    self._pause_after(error, cancelled)

    def interrupt_cancelled(self) -> None:
        """Has Postgres give up on the statements of cancelled runs, which may wait for a lock."""
        with self._lock:
            turns = [turn for turn in self._inside if turn.cancelled.is_set()]
        for turn in turns:
            turn.interrupt()

    def _pause_after(self, error: Error, cancelled: threading.Event) -> None:
        if cancelled.is_set():
            raise Cancelled
        is_outage = failures.is_outage(error)
        doing = "Waiting for Postgres" if is_outage else "Postgres gave up, and is asked again"
        logger.warning("%s: %s", doing, failures.summary(error))
        while not cancelled.wait(_RETRY_SECONDS):
            with self._turn(cancelled):
                if not is_outage or postgres_answers():
                    return
        raise Cancelled

    @contextmanager
    def _counted(self) -> Iterator[None]:
        with self._lock:
            if self._present < self.width:
                self._moved_at = time.monotonic()
            self._present += 1
        try:
            yield
        finally:
            with self._lock:
                self._present -= 1

    @contextmanager
    def _turn(self, cancelled: threading.Event) -> Iterator[None]:
        while not self._turns.acquire(timeout=LOOK_SECONDS):
            if cancelled.is_set():
                raise Cancelled
        turn = _Turn(cancelled)
        with self._lock:
            self._inside.add(turn)
        try:
            yield
        finally:
            with self._lock:
                self._inside.remove(turn)
            try:
                turn.end()
            finally:
                self._turns.release()


def _most_tries(error: Error) -> int:
    if failures.is_contention(error):
        return 10
    # Postgres has answered before each of these tries, so the action may be what breaks it.
    if failures.is_outage(error):
        return 5
    # A process that was frozen for a moment meets a timeout too.
    return 3 if failures.is_timeout(error) or failures.is_out_of_room(error) else 1


# Renewing leases, and saying that the worker is alive.
HEARTBEAT = Lane(1)
# Ending cancelled attempts, and applying the stop switch.
STOPS = Lane(2)
# Finding, claiming and recovering runs, and ending attempts. A decision takes effect through this.
RUNS = Lane(2)
# Executors' requests. More at once would only wait for the interpreter's lock while holding the
# audit chain's.
STEPS = Lane(3)
# Requests and endings of over a megabyte.
LARGE = Lane(1)
# Everything else. Sealing and pruning may each take long, which leaves room for one more.
CHORES = Lane(3)
LANES = (HEARTBEAT, STOPS, RUNS, STEPS, LARGE, CHORES)


def interrupt_cancelled() -> None:
    for lane in LANES:
        lane.interrupt_cancelled()


def through_outages(
    action: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Does a chore."""
    return CHORES.run(action, *args, **kwargs)
