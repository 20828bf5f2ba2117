"""Once a second, and at once on a cancel: renews the leases, and stops the runs that may not go on.

This is where a cancel reaches a worker. The kill itself is in `processes/warden.py`.
"""

import time
import uuid

import psycopg

from interlock.conf import variables
from interlock.protocol.states import RunStatus
from interlock.runs import attempts, dispatch, workers
from interlock.runtime.worker.database import through_outages
from interlock.runtime.worker.pool import Pool

_BEAT_SECONDS = 1


class Heartbeat:
    def __init__(self, pool: Pool, name: str) -> None:
        self._pool, self._name, self._id = pool, name, uuid.uuid4()
        # Whether Celery has begun to take tasks.
        self.consuming = False

    def listen(self) -> None:
        """Goes on until the connection to Postgres is lost."""
        through_outages(self._beat)
        with psycopg.connect(
            variables.database_url(), autocommit=True, connect_timeout=variables.CONNECT_SECONDS
        ) as listener:
            listener.execute(f"LISTEN {dispatch.CANCEL_CHANNEL}")
            while True:
                through_outages(self._beat)
                list(listener.notifies(timeout=_BEAT_SECONDS, stop_after=1))

    def report(self) -> None:
        """Says that this worker is alive, and whether it takes runs."""
        workers.beat(
            self._id,
            name=self._name,
            catalogue=self._pool.catalogue,
            ready=self.consuming and not self._pool.draining,
            slots=self._pool.size,
        )

    def announce(self) -> None:
        self.report()
        # Again: until now, a worker that failed to load an agent could have published over it.
        workers.publish(self._pool.catalogue.agents)

    def _beat(self) -> None:
        self._renew_leases_and_stop_cancelled_runs()
        self.report()

    def _renew_leases_and_stop_cancelled_runs(self) -> None:
        slots = {attempt: slot for slot in self._pool.busy() if (attempt := slot.attempt_id)}
        renewed_at = time.monotonic()
        statuses = attempts.renew(slots) if slots else {}
        for attempt_id, slot in slots.items():
            if attempt_id not in statuses:
                slot.ask_to_stop("The attempt lost its lease.", attempt_id)
            elif statuses[attempt_id] == RunStatus.CANCELLING:
                slot.ask_to_stop("The run was cancelled.", attempt_id)
                attempts.note_terminating(attempt_id)
            else:
                slot.hold(attempt_id, renewed_at)
