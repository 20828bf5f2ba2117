"""Once a second: renews the leases, stops the runs that may not go on, and reports the worker."""

import logging
import threading
import time
import uuid
from typing import NoReturn

from interlock.protocol.states import RunStatus
from interlock.runs import attempts, workers
from interlock.runtime.worker.database import HEARTBEAT
from interlock.runtime.worker.endings import Endings
from interlock.runtime.worker.intake import Intake
from interlock.runtime.worker.live_policy import LivePolicy
from interlock.runtime.worker.pool import Pool

logger = logging.getLogger(__name__)

_BEAT_SECONDS = 1
# For a lease that was passed over, because a write of its own attempt had the row.
_AGAIN_SECONDS = 0.1


class Heartbeat:
    def __init__(
        self, pool: Pool, intake: Intake, endings: Endings, policy: LivePolicy, name: str
    ) -> None:
        self._pool, self._intake, self._endings = pool, intake, endings
        self._policy = policy
        self._name, self._id = name, uuid.uuid4()
        # Whether Celery has begun to take tasks.
        self.consuming = False
        self._is_due = threading.Event()
        self._stall = ""

    def beat_forever(self) -> NoReturn:
        while True:
            self._is_due.clear()
            next_at = time.monotonic() + _BEAT_SECONDS
            passed_over = HEARTBEAT.run(self._renew, None)
            HEARTBEAT.run(self.report)
            self._pool.heartbeat_at = time.monotonic()
            while passed_over and time.monotonic() < next_at:
                time.sleep(_AGAIN_SECONDS)
                passed_over = HEARTBEAT.run(self._renew, passed_over)
            self._is_due.wait(next_at - time.monotonic())

    def hurry(self) -> None:
        self._is_due.set()

    def report(self) -> None:
        """Says that this worker is alive, and whether it takes runs."""
        stall = self._pool.stall or self._intake.stall
        if stall != self._stall:
            now = f"This worker is not ready: {stall}." if stall else "This worker is ready again."
            logger.warning("%s", now)
            self._stall = stall
        workers.beat(
            self._id,
            name=self._name,
            catalogue=self._pool.catalogue,
            ready=self.consuming and not (self._pool.draining or stall),
            slots=self._pool.size,
            policy_warnings=self._policy.warnings,
            policy_error=self._policy.error,
            project_id=self._policy.project_id,
        )

    def announce(self) -> None:
        self.report()
        # Again: until now, a worker that failed to load an agent could have published over it.
        workers.publish(self._pool.catalogue.agents)

    def _renew(self, only: list[uuid.UUID] | None) -> list[uuid.UUID]:
        """Returns the attempts whose leases were passed over."""
        slots = self._pool.attempts()
        attempt_ids = only or [*slots, *self._endings.unrecorded]
        renewed_at = time.monotonic()
        leases = attempts.renew(attempt_ids) if attempt_ids else {}
        for attempt_id in slots.keys() & attempt_ids:
            slot, lease = slots[attempt_id], leases.get(attempt_id)
            if lease is None:
                slot.lose(attempt_id)
            elif lease.run_status == RunStatus.CANCELLING:
                slot.cancel(attempt_id)
            elif lease.is_renewed:
                slot.hold(attempt_id, renewed_at)
        if cancelled := [id for id, slot in slots.items() if slot.cancelled.is_set()]:
            attempts.note_terminating(cancelled)
        return [attempt_id for attempt_id, lease in leases.items() if not lease.is_renewed]
