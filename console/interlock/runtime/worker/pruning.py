"""Applies INTERLOCK_RETENTION_DAYS. Any number of workers may do so at once."""

import logging
import time
from typing import NoReturn

from interlock.protocol.states import Owner
from interlock.runs import retention
from interlock.runtime.worker.database import through_outages

logger = logging.getLogger(__name__)

# Leaves most of the database's time to runs while a backlog is worked off.
_BETWEEN_BATCHES_SECONDS = 2
# Retention is counted in days, so nothing is gained by looking more often.
_IDLE_SECONDS = 600


def prune_forever(days: int) -> NoReturn:
    while True:
        pruned = 0
        try:
            pruned = through_outages(retention.prune_batch, days, owner=Owner.POLICY)
        except Exception:
            logger.exception("Pruning failed, and is tried again")
        time.sleep(_BETWEEN_BATCHES_SECONDS if pruned else _IDLE_SECONDS)
