"""The chores beside a worker's runs: recovering, expiring, firing schedules, sealing and tidying.

Every worker does all of them, so none depends on one worker staying alive.
"""

import logging
import time
from collections.abc import Callable
from typing import NoReturn

from interlock.audit import verifying
from interlock.database import failures
from interlock.database.sweeps import Sweep
from interlock.governance.gateway import endings as gateway_endings
from interlock.governance.outside import deadlines
from interlock.governance.reviews import expiry
from interlock.governance.rules import limits
from interlock.idempotency import api_requests
from interlock.runs import attempts, legs, stops, usage
from interlock.runs.store import embeddings
from interlock.runtime.worker import scheduler
from interlock.runtime.worker.database import RUNS, STOPS, interrupt_cancelled, through_outages
from interlock.runtime.worker.endings import Endings
from interlock.runtime.worker.intake import Intake
from interlock.runtime.worker.pool import Pool

logger = logging.getLogger(__name__)

_TICK_SECONDS = 1
# Entries younger than this could be cut off the audit trail without a trace.
_SEAL_SECONDS = 10
_TIDY_SECONDS = 60
# Mending the pool may mean importing the agents again.
_POOL_SECONDS = 4


class Upkeep:
    def __init__(self, pool: Pool, intake: Intake, endings: Endings) -> None:
        self._pool, self._intake, self._endings = pool, intake, endings
        self._chain_problem = ""
        self._tidying = Sweep[str]("Tidying")

    @property
    def chores(self) -> list[Callable[[], None]]:
        """Each needs a thread, since one may be waiting or failing while another is due."""
        return [
            self._recover,
            self._apply_stops,
            interrupt_cancelled,
            self._intake.send_missed,
            self._expire_reviews,
            self._watch_outside_calls,
            scheduler.fire_due,
            self._keep_pool,
            self._seal,
            self._tidy,
        ]

    def _recover(self) -> None:
        self._endings.try_again()
        RUNS.run(attempts.recover_lapsed, self._endings.unrecorded)

    def _apply_stops(self) -> None:
        STOPS.run(stops.enforce)

    def _expire_reviews(self) -> None:
        through_outages(expiry.enforce)

    def _watch_outside_calls(self) -> None:
        through_outages(deadlines.enforce)
        through_outages(gateway_endings.enforce)

    def _keep_pool(self) -> None:
        time.sleep(_POOL_SECONDS)
        self._pool.trim()
        self._pool.mend()

    def _tidy(self) -> None:
        through_outages(self._forget_old)
        time.sleep(_TIDY_SECONDS)

    def _forget_old(self) -> None:
        for forget in (
            legs.forget_old_events,
            api_requests.forget_old,
            embeddings.forget_old,
            limits.forget_old,
            usage.sum_past_hours,
        ):
            with self._tidying.row(forget.__module__):
                forget()

    def _seal(self) -> None:
        time.sleep(_SEAL_SECONDS)
        problem = through_outages(verifying.seal).problem
        if problem and problem != self._chain_problem:
            logger.error("The audit chain is broken, and is not sealed any further. %s", problem)
        self._chain_problem = problem


def forever(step: Callable[[], None]) -> NoReturn:
    while True:
        until_done(step)
        time.sleep(_TICK_SECONDS)


def until_done(step: Callable[[], None]) -> None:
    while True:
        try:
            return step()
        except Exception as error:
            if failures.is_outage(error) or failures.is_out_of_room(error):
                logger.warning("Waiting for Postgres: %s", failures.summary(error))
            else:
                logger.exception("The worker's upkeep failed, and is tried again")
        time.sleep(_TICK_SECONDS)
