"""The chores beside a worker's runs: recovering, expiring, firing schedules, sealing and tidying.

Every worker does all of them, so none depends on one worker staying alive.
"""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from typing import NoReturn

import psycopg

from interlock.audit import verifying
from interlock.governance.reviews import expiry
from interlock.idempotency import api_requests
from interlock.runs import attempts, dispatch, legs, queue, stops
from interlock.runs.store import embeddings
from interlock.runtime.worker import scheduler
from interlock.runtime.worker.database import through_outages
from interlock.runtime.worker.pool import Pool

logger = logging.getLogger(__name__)

_TICK_SECONDS = 1
# Entries younger than this could be cut off the audit trail without a trace.
_SEAL_SECONDS = 10
_TIDY_SECONDS = 60


class Upkeep:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._chain_problem = ""

    @property
    def chores(self) -> list[Callable[[], None]]:
        """Each needs a thread, since one may be waiting for Redis while another is due."""
        return [self._sweep, self._expire_reviews, scheduler.fire_due, self._seal, self._tidy]

    def send_queued(self, older_than: timedelta = timedelta()) -> None:
        """Sends no more runs than this worker has room for, so that repeats cannot pile up."""
        agents = [agent.name for agent in self._pool.catalogue.agents if not agent.error]
        due = queue.due(older_than).filter(agent__in=agents)
        for run_id, agent in due.values_list("pk", "agent")[: self._pool.free]:
            dispatch.send(run_id, agent)

    def _sweep(self) -> None:
        through_outages(attempts.recover_lapsed)
        through_outages(stops.enforce)
        if through_outages(queue.missed):
            through_outages(self.send_queued, queue.MISSED)
        self._pool.trim()

    def _expire_reviews(self) -> None:
        through_outages(expiry.enforce)

    def _tidy(self) -> None:
        through_outages(legs.forget_old_events)
        through_outages(api_requests.forget_old)
        through_outages(embeddings.forget_old)
        time.sleep(_TIDY_SECONDS)

    def _seal(self) -> None:
        time.sleep(_SEAL_SECONDS)
        problem = through_outages(verifying.seal).problem
        if problem and problem != self._chain_problem:
            logger.error("The audit chain is broken, and is not sealed any further. %s", problem)
        self._chain_problem = problem


def forever(step: Callable[[], None]) -> NoReturn:
    while True:
        try:
            step()
        except psycopg.OperationalError as error:
            logger.warning("Waiting for Postgres: %s", str(error).partition("\n")[0])
        except Exception:
            logger.exception("The worker's upkeep failed, and is tried again")
        time.sleep(_TICK_SECONDS)
