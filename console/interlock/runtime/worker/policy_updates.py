"""Brings a running attempt under a policy that was saved after it began."""

from interlock.governance.rules import versions
from interlock.models import Attempt
from interlock.runs import attempts
from interlock.runtime.worker.database import STEPS
from interlock.runtime.worker.deadlines import Deadlines
from interlock.runtime.worker.pool import Pool
from interlock.runtime.worker.slot import Slot


class PolicyUpdates:
    """For budgets, masks and what tools declare. The rules need none: each call reads them anew."""

    def __init__(self, pool: Pool, slot: Slot, attempt: Attempt, deadlines: Deadlines) -> None:
        self._pool, self._slot, self._attempt, self._deadlines = pool, slot, attempt, deadlines
        self._taken = versions.of_run(attempt.run)

    def catch_up(self) -> None:
        latest = self._pool.policy_of(self._attempt.run.agent)
        if latest.digest == self._taken.digest or self._slot.cancelled.is_set():
            return
        run = STEPS.run_unless(self._slot.cancelled, lambda: attempts.take_policy(self._attempt))
        self._taken = versions.of_run(run)
        self._deadlines.set_budget(run)

    def tell_executor(self) -> None:
        """Call it only while the executor is reading."""
        if self._slot.policy_digest != self._taken.digest:
            self._slot.executor.send(self._taken.policy)
            self._slot.policy_digest = self._taken.digest
