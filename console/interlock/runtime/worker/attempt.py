"""The body of the Celery task: claims a run, serves its executor, and records the ending."""

import logging
import time
from multiprocessing.connection import wait
from typing import Any

from interlock.models import Attempt
from interlock.protocol.endings import Done, Ending, Failed, Lost
from interlock.protocol.states import Owner
from interlock.protocol.wire import Finish, Job
from interlock.runs import attempts
from interlock.runs.transitions import Stale
from interlock.runtime.worker.attempt_log import logged
from interlock.runtime.worker.database import in_turn, through_outages
from interlock.runtime.worker.deadlines import Deadlines
from interlock.runtime.worker.requests import serve
from interlock.runtime.worker.slot import Slot

logger = logging.getLogger(__name__)


def run_attempt(slot: Slot, run_id: str, worker: str) -> None:
    claimed_at = 0.0

    def claim() -> tuple[Attempt, Job] | None:
        nonlocal claimed_at
        claimed_at = time.monotonic()
        return attempts.claim(run_id, worker=worker, catalogue=slot.catalogue)

    if claimed := in_turn(claim):
        attempt, job = claimed
        slot.begin(attempt.pk, claimed_at)
        with logged(attempt):
            ending = _execute(slot, attempt, job)
            worked = slot.clock.seconds()
            # A cancel that arrives just as the attempt ends still has the executor killed first.
            # A stopped run does not queue behind the busy ones to say so.
            while not (through_outages if slot.stopped else in_turn)(
                attempts.end,
                attempt,
                ending,
                stop_confirmed=slot.stopped is None or slot.stopped.confirmed,
                executor_alive=slot.stopped is None,
                worked=worked,
            ):
                slot.stop("The run was cancelled.")


def _execute(slot: Slot, attempt: Attempt, job: Job) -> Ending:
    """Returns only when nothing that the attempt started is still running."""
    try:
        done = _serve_executor(slot, attempt, job)
    except Stale:
        return Lost(slot.stop("The attempt lost its lease.").reason)
    except Exception as error:
        logger.exception("Run %s met a fault in Interlock", job.run_id)
        done = Done(Failed(f"Interlock could not record a step: {error}", Owner.EXECUTOR), True)
    if done is None:
        # The warden sees the executor go a moment after we do, and knows why.
        slot.warden.poll(1)
        stopped = slot.stop("The executor closed its connection.")
        return Lost(stopped.reason, stopped.crash)
    if done.left_running:
        slot.stop("The attempt left work running.")
    else:
        slot.release()
    return done.ending


def _serve_executor(slot: Slot, attempt: Attempt, job: Job) -> Done | None:
    """None if the executor ended first."""
    deadlines = Deadlines(attempt.run, slot.clock)
    if overdue := deadlines.passed():
        return Done(overdue, left_running=False)
    outgoing: Any = job
    while True:
        try:
            slot.executor.send(outgoing)
            while not (ready := wait([slot.executor, slot.warden], deadlines.seconds_left())):
                if overdue := deadlines.passed():
                    return Done(overdue, left_running=True)
            # The executor goes first: its last words may be a tool's outcome.
            if slot.executor not in ready:
                return None
            incoming = slot.executor.recv()
        except (EOFError, OSError):
            return None
        if isinstance(incoming, Done):
            return incoming
        if not isinstance(incoming, Finish) and (overdue := deadlines.passed()):
            return Done(overdue, left_running=True)
        outgoing = in_turn(serve, attempt, incoming)
        deadlines.see(incoming, outgoing)
