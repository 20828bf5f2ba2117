"""Takes the runs that Celery delivers, and sends for more when there is room."""

import math
import time
from datetime import timedelta
from uuid import UUID

from interlock.runs import capacity, dispatch, queue
from interlock.runtime.worker.attempt import run_attempt
from interlock.runtime.worker.database import RUNS
from interlock.runtime.worker.endings import Endings
from interlock.runtime.worker.pool import Pool

# Redis gives a message to the worker that has waited longest. This is for one that is just
# coming back for more, and keeps a message from racing round if that worker is frozen.
_PASSING_SECONDS = 0.02
# It has sent for runs each second for this long, and has not got one message.
_DEAF_SECONDS = 15


class Intake:
    def __init__(self, pool: Pool, endings: Endings, name: str) -> None:
        self._pool, self._endings, self._name = pool, endings, name
        self._asking_since = math.inf

    @property
    def stall(self) -> str:
        is_deaf = time.monotonic() - self._asking_since > _DEAF_SECONDS
        return "runs are waiting for it, and none arrives through Redis" if is_deaf else ""

    def receive(self, run_id: UUID, agent: str) -> None:
        """The body of the Celery task."""
        self._asking_since = math.inf
        slot = self._pool.take(agent)
        if slot is None:
            self._pass_on(run_id, agent)
            return
        try:
            run_attempt(self._pool, slot, run_id, agent, self._name, self._endings)
        finally:
            others_may_wait = self._pool.max_runs_of(agent) or not self._pool.room_for(agent)
            self._pool.give_back(slot)
        if others_may_wait:
            self._send(timedelta())

    def send_missed(self) -> None:
        """For the runs whose message was lost, or came when no worker had room."""
        self._asking_since = min(self._asking_since, time.monotonic())
        if not (RUNS.run(queue.missed) and self._send(queue.MISSED)):
            self._asking_since = math.inf

    def _pass_on(self, run_id: UUID, agent: str) -> None:
        """If no worker has room, the run stays queued, and the first that has sends for it."""
        time.sleep(_PASSING_SECONDS)
        if self._pool.room_for(agent) or RUNS.run(capacity.can_go_elsewhere, run_id, self._name):
            dispatch.send(run_id, agent)

    def _send(self, older_than: timedelta) -> int:
        """Sends no more runs than this worker has room for, so that repeats cannot pile up."""
        room = [
            capacity.Room(
                each.name, self._pool.room_for(each.name), self._pool.max_runs_of(each.name)
            )
            for each in self._pool.agents
        ]
        chosen = RUNS.run(capacity.next_runs, room, self._pool.free, older_than)
        for run_id, agent in chosen:
            dispatch.send(run_id, agent)
        return len(chosen)
