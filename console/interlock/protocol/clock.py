"""How long an attempt has worked. Time counts only while its worker's heartbeats reach Postgres."""

import threading
import time
from datetime import datetime, timedelta

# A lost worker's runs go on elsewhere this long after its last heartbeat.
LEASE = timedelta(seconds=15)
# Heartbeats come once a second. This long after one, the silence is taken for an outage.
UNHEARD_SECONDS = 2.0


class WorkClock:
    """A worker's stopwatch for one attempt. It stops when heartbeats do, and goes on with them."""

    def __init__(self) -> None:
        self._counted, self._beat_at = 0.0, time.monotonic()
        self._lock = threading.RLock()

    def beat(self) -> None:
        with self._lock:
            self._counted, self._beat_at = self.seconds(), time.monotonic()

    def seconds(self) -> float:
        with self._lock:
            return self._counted + min(time.monotonic() - self._beat_at, UNHEARD_SECONDS)


def worked_until(now: datetime, lease_expires_at: datetime) -> datetime:
    """Where the stopwatch stands, for those who have only the attempt's row to go by."""
    last_heartbeat = lease_expires_at - LEASE
    return min(now, last_heartbeat + timedelta(seconds=UNHEARD_SECONDS))
