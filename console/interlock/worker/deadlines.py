"""The time budget and the tools' timeouts. An executor may be stuck, so its worker times it."""

import time
from typing import Any

from interlock.models import Run
from interlock.protocol import durations
from interlock.protocol.states import Owner
from interlock.protocol.wire import (
    Begin,
    Ending,
    Failed,
    Finish,
    Lost,
    Proceed,
    Reconcile,
    Reconciled,
    Request,
)

# A `reconcile` function only looks something up, and a person can be asked instead.
_RECONCILE_SECONDS = 60
# poll() takes no longer wait than about 24 days.
_LONGEST_WAIT = 3600


class Deadlines:
    def __init__(self, run: Run) -> None:
        self._due: dict[str, tuple[float, Ending]] = {}
        spent = Failed(run.limits.spent("active_time"), Owner.POLICY)
        self._add("run", run.limits.active_time - run.active_time, spent)

    def see(self, request: Request[Any], reply: object) -> None:
        match request, reply:
            case Begin(timeout=float(timeout), tool=tool), Proceed(effect_id):
                reason = f"{tool} passed its timeout of {durations.words(timeout)} and was stopped."
                self._add(effect_id, timeout, Lost(reason, overdue_id=effect_id))
            case Begin(timeout=timeout, tool=tool), Reconcile(past):
                lost = Lost(f"The reconcile function of {tool} took too long and was stopped.")
                self._add(f"reconcile {past.effect_id}", timeout or _RECONCILE_SECONDS, lost)
            case Finish(effect_id=effect_id), _:
                self._due.pop(effect_id, None)
            case Reconciled(past), _:
                self._due.pop(f"reconcile {past.effect_id}", None)

    def seconds_left(self) -> float:
        return max(0, min(self._nearest()[0] - time.monotonic(), _LONGEST_WAIT))

    def passed(self) -> Ending | None:
        moment, ending = self._nearest()
        return ending if moment <= time.monotonic() else None

    def _add(self, name: str, seconds: float, ending: Ending) -> None:
        self._due[name] = time.monotonic() + seconds, ending

    def _nearest(self) -> tuple[float, Ending]:
        return min(self._due.values(), key=lambda due: due[0])
