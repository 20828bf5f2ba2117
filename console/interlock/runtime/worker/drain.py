"""Ends a worker. Each run stops at the end of its step, and is queued for another worker."""

import math
import os
import threading
import time

from interlock.runtime.worker.database import HEARTBEAT
from interlock.runtime.worker.heartbeat import Heartbeat
from interlock.runtime.worker.pool import Pool
from interlock.runtime.worker.upstreams.desk import GatewayDesk

# After the deadline: time to kill what is left and to record that.
_LAST_SECONDS = 2


class Drain:
    def __init__(self, pool: Pool, desk: GatewayDesk, heartbeat: Heartbeat, seconds: int) -> None:
        self._pool, self._desk, self._heartbeat, self._seconds = pool, desk, heartbeat, seconds
        self._kill_at = math.inf

    def begin(self) -> None:
        """A step that outlasts the worker's drain time is killed."""
        self._kill_at = min(self._kill_at, time.monotonic() + self._seconds)
        self.retire()

    def retire(self) -> None:
        """Every step may take as long as it needs, unless `begin` follows."""
        if not self._pool.draining:
            self._pool.draining = True
            # Not a daemon: Celery may be done before the drain is.
            threading.Thread(target=self._until_empty).start()

    @property
    def _is_busy(self) -> bool:
        return not (self._pool.is_empty and self._desk.is_empty)

    def _until_empty(self) -> None:
        report = self._heartbeat.report
        goodbye = threading.Thread(target=HEARTBEAT.run, args=[report], daemon=True)
        goodbye.start()
        while self._is_busy and time.monotonic() < self._kill_at + _LAST_SECONDS:
            for slot in self._pool.busy():
                if time.monotonic() < self._kill_at:
                    slot.drain()
                else:
                    slot.ask_to_stop("The worker shut down before the step ended.")
            if time.monotonic() >= self._kill_at:
                self._desk.stop_all("The worker shut down before the call ended.")
            time.sleep(0.1)
        goodbye.join(0.5)
        # Celery's own shutdown would wait for Redis and Postgres, and either may be down.
        os._exit(0)
