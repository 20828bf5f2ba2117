"""Fires the schedules that are due."""

import logging

from interlock.runs.schedules import firing
from interlock.runtime.worker.database import through_outages

logger = logging.getLogger(__name__)


def fire_due() -> None:
    """An error in one schedule is recorded, and holds up no other."""
    for schedule_id, due_at in through_outages(firing.due):
        for step in (firing.fire, firing.give_up):
            try:
                through_outages(step, schedule_id, due_at)
                break
            except Exception:
                logger.exception("Schedule %s could not fire", schedule_id)
