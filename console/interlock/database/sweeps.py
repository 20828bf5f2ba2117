"""Works through rows one at a time, so that a row which raises holds up no other."""

import logging
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from django.db import Error, connection

from interlock.database import failures, prepared

logger = logging.getLogger(__name__)

Key = TypeVar("Key", bound=Hashable)

# A row rests twice as long after each failure, so that it fills neither the log nor the sweep.
_FIRST_REST_SECONDS = 1
_LONGEST_REST_SECONDS = 30
# Another process has dealt with a row that has been due again for this long.
_FORGET_SECONDS = 3600


class Sweep(Generic[Key]):
    """Remembers, within this process, the rows that have failed.

    for row in due.exclude(pk__in=sweep.resting()):
        with sweep.row(row.pk), transaction.atomic():
            ...
    """

    def __init__(self, doing: str) -> None:
        """`doing` is for the log, where the row's key follows it, as in "Expiring review"."""
        self._doing = doing
        # When each may be tried again, and how long it has rested by then.
        self._failed: dict[Key, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def failed(self) -> list[Key]:
        """The rows whose last try has failed."""
        with self._lock:
            return list(self._failed)

    def resting(self) -> list[Key]:
        """The rows to leave out for now. In a query, do that before any limit."""
        now = time.monotonic()
        with self._lock:
            self._failed = {k: v for k, v in self._failed.items() if v[0] > now - _FORGET_SECONDS}
            return [key for key, (until, _) in self._failed.items() if until > now]

    @contextmanager
    def row(self, key: Key) -> Iterator[None]:
        """Logs an error and goes on. Only an outage gets through, since no row would succeed."""
        try:
            yield
        except Exception as error:
            if failures.is_outage(error) and not postgres_answers():
                raise
            seconds = self._rest(key)
            logger.exception("%s %s failed, and is tried again in %d s", self._doing, key, seconds)
        else:
            with self._lock:
                self._failed.pop(key, None)

    def _rest(self, key: Key) -> float:
        with self._lock:
            _, before = self._failed.get(key, (0, 0))
            seconds = min(2 * before or _FIRST_REST_SECONDS, _LONGEST_REST_SECONDS)
            self._failed[key] = time.monotonic() + seconds, seconds
        return seconds


def postgres_answers() -> bool:
    """And takes writes. It asks on another connection, since the thread's own may be lost."""
    connection.close()
    try:
        return takes_writes()
    except Error:
        return False


def takes_writes() -> bool:
    """A standby does not, and some hosts make a database read-only when its disk fills up."""
    return bool(prepared.execute("SELECT 1 WHERE current_setting('transaction_read_only') = 'off'"))
