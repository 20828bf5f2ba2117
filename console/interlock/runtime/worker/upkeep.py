"""The loops beside the tasks: keeping leases and hearing of cancels, sweeping, and sealing."""

import logging
import time
import uuid
from collections.abc import Callable
from datetime import timedelta
from typing import NoReturn

import psycopg

from interlock.audit import verifying
from interlock.conf import variables
from interlock.governance.reviews import expiry
from interlock.idempotency import api_requests
from interlock.protocol.states import RunStatus
from interlock.runs import attempts, dispatch, legs, queue, stops, workers
from interlock.runtime.worker.database import persistently
from interlock.runtime.worker.pool import Pool

logger = logging.getLogger(__name__)

_TICK_SECONDS = 1
# Entries younger than this could be cut off the audit trail without a trace.
_SEAL_SECONDS = 10
_TIDY_SECONDS = 60


class Upkeep:
    def __init__(self, pool: Pool, name: str) -> None:
        self.pool, self.name = pool, name
        self.consuming = False
        self._broken = ""
        self._id = uuid.uuid4()

    def keep_forever(self) -> NoReturn:
        _forever(self._listen)

    def sweep_forever(self) -> NoReturn:
        _forever(lambda: persistently(self._sweep))

    def time_forever(self) -> NoReturn:
        """Apart from the sweep, which may be waiting for Redis."""
        _forever(lambda: persistently(expiry.enforce))

    def seal_forever(self) -> NoReturn:
        _forever(self._seal)

    def tidy_forever(self) -> NoReturn:
        _forever(self._tidy)

    def _tidy(self) -> None:
        persistently(legs.forget_old_events)
        persistently(api_requests.forget_old)
        time.sleep(_TIDY_SECONDS)

    def _seal(self) -> None:
        time.sleep(_SEAL_SECONDS)
        problem = persistently(verifying.seal).problem
        if problem and problem != self._broken:
            logger.error("The audit chain is broken, and is not sealed any further. %s", problem)
        self._broken = problem

    def beat(self) -> None:
        ready = self.consuming and not self.pool.draining
        workers.beat(
            self._id,
            name=self.name,
            catalogue=self.pool.catalogue,
            ready=ready,
            slots=self.pool.size,
        )

    def announce(self) -> None:
        self.beat()
        # Again: until now, a worker that failed to load an agent could have published over it.
        workers.publish(self.pool.catalogue.agents)

    def send_queued(self, older_than: timedelta = timedelta()) -> None:
        """Sends no more runs than this worker has room for, so that repeats cannot pile up."""
        agents = [agent.name for agent in self.pool.catalogue.agents if not agent.error]
        due = queue.due(older_than).filter(agent__in=agents)
        for run_id, agent in due.values_list("pk", "agent")[: self.pool.free]:
            dispatch.send(run_id, agent)

    def _listen(self) -> None:
        persistently(self._keep)
        with psycopg.connect(
            variables.database_url(), autocommit=True, connect_timeout=variables.CONNECT_SECONDS
        ) as listener:
            listener.execute(f"LISTEN {dispatch.CANCEL_CHANNEL}")
            while True:
                persistently(self._keep)
                list(listener.notifies(timeout=_TICK_SECONDS, stop_after=1))

    def _keep(self) -> None:
        slots = {attempt: slot for slot in self.pool.busy() if (attempt := slot.attempt_id)}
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
        self.beat()

    def _sweep(self) -> None:
        attempts.recover_lapsed()
        stops.enforce()
        if queue.missed():
            self.send_queued(queue.MISSED)
        self.pool.trim()


def _forever(step: Callable[[], None]) -> NoReturn:
    while True:
        try:
            step()
        except psycopg.OperationalError as error:
            logger.warning("Waiting for Postgres: %s", str(error).partition("\n")[0])
        except Exception:
            logger.exception("The worker's upkeep failed, and is tried again")
        time.sleep(_TICK_SECONDS)
