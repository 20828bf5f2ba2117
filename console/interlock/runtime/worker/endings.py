"""Records how an attempt has ended, and keeps an ending that Postgres would not take.

Were it dropped, the lease would lapse, and the run would start again as if its worker were lost.
"""

import logging
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from interlock.database import failures
from interlock.database.sweeps import Sweep
from interlock.models import Attempt
from interlock.protocol.endings import Ending, Failed
from interlock.protocol.states import Owner
from interlock.runs import attempts
from interlock.runtime.worker import writes
from interlock.runtime.worker.database import RUNS, STOPS, Cancelled
from interlock.runtime.worker.slot import CANCELLED, Slot

logger = logging.getLogger(__name__)


@dataclass
class _Kept:
    attempt: Attempt
    ending: Ending
    stop_confirmed: bool
    worked: float


class Endings:
    def __init__(self) -> None:
        self._kept: dict[UUID, _Kept] = {}
        self._sweep = Sweep[UUID]("Ending attempt")

    @property
    def unrecorded(self) -> list[UUID]:
        """The attempts whose endings are kept. They have no process left, but need their leases."""
        return list(self._kept)

    def record(self, slot: Slot, attempt: Attempt, ending: Ending, size: int) -> None:
        worked = slot.clock.seconds()

        def end() -> bool:
            return attempts.end(
                attempt,
                ending,
                stop_confirmed=slot.stopped is None or slot.stopped.confirmed,
                executor_alive=slot.stopped is None,
                worked=worked,
            )

        try:
            with suppress(Cancelled):
                if not slot.cancelled.is_set() and writes.write(RUNS, size, slot.cancelled, end):
                    return
            # A cancel that arrives just as the attempt ends still has the executor killed first.
            slot.stop(CANCELLED)
            STOPS.run(end)
        except Exception as error:
            logger.exception("The ending of run %s could not be recorded", attempt.run_id)
            confirmed = slot.stop("The attempt's ending could not be recorded.").confirmed
            # A small ending is not what has filled the disk, and is still true once there is room.
            can_wait = failures.is_out_of_room(error) and not writes.is_large(size)
            kept = _Kept(attempt, ending if can_wait else _failure(error), confirmed, worked)
            self._kept[attempt.pk] = kept
            RUNS.run(self._try, kept)

    def try_again(self) -> None:
        resting = self._sweep.resting()
        for kept in list(self._kept.values()):
            if kept.attempt.pk not in resting:
                RUNS.run(self._try, kept)

    def _try(self, kept: _Kept) -> None:
        with self._sweep.row(kept.attempt.pk):
            try:
                attempts.end(
                    kept.attempt,
                    kept.ending,
                    stop_confirmed=kept.stop_confirmed,
                    executor_alive=False,
                    worked=kept.worked,
                )
            except Exception as error:
                if not (failures.is_out_of_room(error) or failures.is_outage(error)):
                    kept.ending = _failure(error)
                raise
            self._kept.pop(kept.attempt.pk, None)


def _failure(error: Exception) -> Failed:
    said = failures.summary(error)
    return Failed(f"Interlock could not record how the run ended: {said}", Owner.EXECUTOR)
