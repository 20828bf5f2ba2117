"""One attempt: claims a run, serves its executor, and records the ending."""

import dataclasses
import logging
import pickle
import time
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any
from uuid import UUID

from django.db import Error

from interlock.database import failures
from interlock.models import Attempt
from interlock.protocol import wire
from interlock.protocol.endings import Done, Ending, Failed, Lost
from interlock.protocol.errors import NotFound
from interlock.protocol.states import Owner
from interlock.protocol.unkept_results import NOT_KEPT
from interlock.runs import attempts, capacity, queue
from interlock.runs.transitions import Stale
from interlock.runtime.worker import writes
from interlock.runtime.worker.attempt_log import logged
from interlock.runtime.worker.database import RUNS, STEPS, STOPS, Cancelled
from interlock.runtime.worker.deadlines import Deadlines
from interlock.runtime.worker.endings import Endings
from interlock.runtime.worker.policy_updates import PolicyUpdates
from interlock.runtime.worker.pool import Pool
from interlock.runtime.worker.requests import serve
from interlock.runtime.worker.slot import CANCELLED, Slot
from interlock.system import right_of_way

logger = logging.getLogger(__name__)

# A warden that is frozen says nothing, so the attempt's thread looks up this often.
_LOOK_SECONDS = 1
# These tell of what has happened already, which a cancel does not make untrue.
_FACTS = (wire.Finish, wire.Reconciled, wire.Unguarded)


def run_attempt(
    pool: Pool, slot: Slot, run_id: UUID, agent: str, worker: str, endings: Endings
) -> None:
    claimed_at = 0.0

    def claim() -> tuple[Attempt, wire.Job] | None:
        nonlocal claimed_at
        claimed_at = time.monotonic()
        return capacity.claim(
            run_id, agent, pool.max_runs_of(agent), worker=worker, catalogue=slot.catalogue
        )

    try:
        claimed = RUNS.run(claim)
    except NotFound:
        return
    except Exception as error:
        logger.exception("Run %s could not be claimed", run_id)
        RUNS.run(_give_up_claiming, run_id, error)
        return
    if claimed:
        attempt, job = claimed
        slot.begin(attempt, claimed_at)
        with logged(attempt):
            endings.record(slot, attempt, *_execute(pool, slot, attempt, job))
            slot.finish()


def _give_up_claiming(run_id: UUID, error: Exception) -> None:
    """Fails the run, which would stay at the head of the queue. Only a full disk is waited out."""
    with queue.unclaimable.row(run_id):
        if failures.is_out_of_room(error):
            raise error
        attempts.fail_queued(run_id, f"Interlock could not start it: {failures.summary(error)}")


def _execute(pool: Pool, slot: Slot, attempt: Attempt, job: wire.Job) -> tuple[Ending, int]:
    """The ending and its size. Returns only when nothing that the attempt started is running."""
    try:
        deadlines = Deadlines(attempt.run, slot.clock)
        done, size = _serve_executor(pool, slot, attempt, job, deadlines)
        if done is None and deadlines.pause:
            done = Done(deadlines.pause, left_running=True)
    except Stale:
        return Lost(slot.stop("The attempt lost its lease.").reason), 0
    except Cancelled:
        return Lost(slot.stop(CANCELLED).reason), 0
    except Exception as error:
        logger.exception("Run %s met a fault in Interlock", job.run_id)
        failed = Failed(
            f"Interlock could not record a step: {failures.summary(error)}", Owner.EXECUTOR
        )
        done, size = Done(failed, left_running=True), 0
    if done is None:
        # The warden sees the executor go a moment after we do, and knows why.
        slot.warden.poll(1)
        stopped = slot.stop("The executor closed its connection.")
        if stopped.is_final:
            return Failed(stopped.reason, Owner.POLICY), 0
        return Lost(stopped.reason, stopped.crash), 0
    if done.left_running:
        slot.stop("The attempt left work running.")
    else:
        slot.release()
    return done.ending, size


def _serve_executor(
    pool: Pool, slot: Slot, attempt: Attempt, job: wire.Job, deadlines: Deadlines
) -> tuple[Done | None, int]:
    """The executor's last word and its size. None if the executor ended first."""
    if overdue := deadlines.passed():
        return Done(overdue, left_running=False), 0
    updates = PolicyUpdates(pool, slot, attempt, deadlines)
    outgoing: Any = job
    while True:
        try:
            updates.tell_executor()
            slot.executor.send(outgoing)
            channels = [slot.executor, slot.warden]
            while not (ready := wait(channels, min(deadlines.seconds_left(), _LOOK_SECONDS))):
                if slot.is_unheeded:
                    return None, 0
                updates.catch_up()
                if overdue := deadlines.passed():
                    return Done(overdue, left_running=True), 0
            # The executor goes first: its last words may be a tool's outcome.
            if slot.executor not in ready:
                return None, 0
            incoming, size = _sized(slot.executor.recv_bytes())
        except (EOFError, OSError):
            return None, 0
        if isinstance(incoming, Done):
            return incoming, size
        if slot.is_unheeded and not isinstance(incoming, _FACTS):
            return None, 0
        if not isinstance(incoming, wire.Finish) and (overdue := deadlines.passed()):
            return Done(overdue, left_running=True), 0
        outgoing = _answer(slot, attempt, incoming, size)
        deadlines.see(incoming, outgoing)
        updates.catch_up()


def _sized(message: bytes) -> tuple[Any, int]:
    return pickle.loads(message), len(message)


def _answer(slot: Slot, attempt: Attempt, request: wire.Request[Any], size: int) -> object:
    def after_cancels() -> object:
        # Once it has its turn, so that the steps which were queued before a cancel wait too.
        if not slot.cancelled.is_set():
            right_of_way.OF_CANCELS.give_way()
        return serve(attempt, request)

    try:
        return writes.write(STEPS, size, slot.cancelled, after_cancels)
    except Cancelled:
        if not isinstance(request, _FACTS):
            raise
        fact = _without_result(request) if writes.is_large(size) else request
        return STOPS.run(serve, attempt, fact)
    except Error:
        # The run fails, but the call is on record as having happened, and never runs again.
        if isinstance(request, wire.Finish | wire.Reconciled) and request.result:
            with suppress(Error):
                _answer_without_result(slot, attempt, request)
        raise


def _answer_without_result(slot: Slot, attempt: Attempt, request: wire.Request[Any]) -> None:
    (STOPS if slot.cancelled.is_set() else STEPS).run(serve, attempt, _without_result(request))


def _without_result(request: wire.Request[Any]) -> wire.Request[Any]:
    if isinstance(request, wire.Finish | wire.Reconciled):
        return dataclasses.replace(request, result=NOT_KEPT)
    return request
