"""The body of the Celery task: claims a run, serves its executor, and records the ending."""

import logging
import time

from interlock.actions import attempts, transcript
from interlock.actions.transitions import Stale
from interlock.models import Attempt
from interlock.protocol.states import Owner
from interlock.protocol.wire import Done, Ending, Failed, Finish, Job, Lost, Note
from interlock.worker.database import in_turn, persistently
from interlock.worker.deadlines import Deadlines
from interlock.worker.logbook import logged
from interlock.worker.notes import Notes
from interlock.worker.requests import serve
from interlock.worker.slot import Slot

logger = logging.getLogger(__name__)


def attend(slot: Slot, run_id: str, worker: str) -> None:
    claimed_at = 0.0

    def claim() -> tuple[Attempt, Job] | None:
        nonlocal claimed_at
        claimed_at = time.monotonic()
        return attempts.claim(run_id, worker=worker, catalogue=slot.catalogue)

    if claimed := in_turn(claim):
        attempt, job = claimed
        slot.begin(attempt.pk, claimed_at)
        with logged(attempt):
            notes = Notes()
            ending = _execute(slot, attempt, job, notes)
            try:
                _end(slot, attempt, ending, notes.take())
            except Exception as error:
                _end(slot, attempt, _fault(attempt, error), None)


def _end(slot: Slot, attempt: Attempt, ending: Ending, news: Note | None) -> None:
    # A cancel that arrives just as the attempt ends still has the executor killed first.
    # A stopped run does not queue behind the busy ones to say so.
    while not (persistently if slot.stopped else in_turn)(
        attempts.end,
        attempt,
        ending,
        news,
        stop_confirmed=slot.stopped is None or slot.stopped.confirmed,
        executor_alive=slot.stopped is None,
    ):
        slot.stop("The run was cancelled.")


def _fault(attempt: Attempt, error: Exception) -> Failed:
    logger.error("Run %s met a fault in Interlock", attempt.run_id, exc_info=error)
    return Failed(f"Interlock could not record a step: {error}", Owner.EXECUTOR)


def _execute(slot: Slot, attempt: Attempt, job: Job, notes: Notes) -> Ending:
    """Returns only when nothing that the attempt started is still running."""
    try:
        done = _converse(slot, attempt, job, notes)
    except Stale:
        return Lost(slot.stop("The attempt lost its lease.").reason)
    except Exception as error:
        done = Done(_fault(attempt, error), left_running=True)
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


def _converse(slot: Slot, attempt: Attempt, job: Job, notes: Notes) -> Done | None:
    """None if the executor ended first."""
    deadlines = Deadlines(attempt.run)
    if overdue := deadlines.passed():
        return Done(overdue, left_running=False)
    slot.send(job)
    while True:
        if not notes.seconds_left() and (news := notes.take()):
            in_turn(transcript.note, attempt, news)
        try:
            incoming = slot.receive(min(deadlines.seconds_left(), notes.seconds_left()))
        except EOFError:
            return None
        if isinstance(incoming, Done):
            return incoming
        if isinstance(incoming, Note):
            notes.add(incoming)
            incoming = None
        if not isinstance(incoming, Finish) and (overdue := deadlines.passed()):
            return Done(overdue, left_running=True)
        if incoming:
            reply = in_turn(serve, attempt, incoming, notes.take())
            deadlines.see(incoming, reply)
            slot.send(reply)
