"""Fires the schedules that are due."""

import logging
from datetime import datetime
from uuid import UUID

from interlock.database.sweeps import Sweep
from interlock.runs.schedules import firing
from interlock.runtime.worker.database import through_outages

logger = logging.getLogger(__name__)

_sweep = Sweep[UUID]("Recording the error of schedule")


def fire_due() -> None:
    """An error in one schedule is recorded, and holds up no other."""
    resting = _sweep.resting()
    for schedule_id, due_at in through_outages(firing.due):
        if schedule_id in resting:
            continue
        try:
            through_outages(firing.fire, schedule_id, due_at)
        except Exception:
            logger.exception("Schedule %s could not fire", schedule_id)
            through_outages(_give_up, schedule_id, due_at)


def _give_up(schedule_id: UUID, due_at: datetime) -> None:
    with _sweep.row(schedule_id):
        firing.give_up(schedule_id, due_at)
