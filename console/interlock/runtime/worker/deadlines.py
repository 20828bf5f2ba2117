"""The time budget and the tools' timeouts. An executor may be stuck, so its worker times it."""

import time
from typing import Any

from interlock.models import Run
from interlock.protocol import durations, previews
from interlock.protocol.clock import WorkClock
from interlock.protocol.endings import Ending, Failed, Lost, Paused
from interlock.protocol.states import Owner
from interlock.protocol.verdicts import Proceed, Reconcile
from interlock.protocol.wire import Begin, Finish, Previewing, Reconciled, Request

# A `reconcile` function only looks something up, and a person can be asked instead.
_RECONCILE_SECONDS = 60
# The executor stops a `preview` function itself, unless that has blocked it.
_PREVIEW_SECONDS = previews.SECONDS + 2
# poll() takes no longer wait than about 24 days.
_LONGEST_WAIT = 3600
# A clock that has stopped just short of the budget must not be read without a pause.
_SHORTEST_WAIT = 0.01


class Deadlines:
    """A timeout goes by the wall's clock. The time budget goes by one that stops in an outage."""

    def __init__(self, run: Run, clock: WorkClock) -> None:
        self._due: dict[str, tuple[float, Ending]] = {}
        self._clock = clock
        # How the attempt ends whatever becomes of its executor, once only previews are left to run.
        self.pause: Paused | None = None
        self.set_budget(run)

    def set_budget(self, run: Run) -> None:
        self._budget = run.limits.active_time - run.active_time
        self._spent = Failed(run.limits.spent("active_time"), Owner.POLICY)

    def see(self, request: Request[Any], reply: object) -> None:
        match request, reply:
            case Begin(timeout=float(timeout), tool=tool), Proceed(effect_id):
                reason = f"{tool} passed its timeout of {durations.words(timeout)} and was stopped."
                self._add(effect_id, timeout, Lost(reason, overdue_id=effect_id))
            case Begin(timeout=timeout, tool=tool), Reconcile(past):
                lost = Lost(f"The reconcile function of {tool} took too long and was stopped.")
                self._add(f"reconcile {past.effect_id}", timeout or _RECONCILE_SECONDS, lost)
            case Previewing(questions, held), _:
                self.pause = Paused(questions, held)
                self._add("previews", _PREVIEW_SECONDS, self.pause)
            case Finish(effect_id=effect_id), _:
                self._due.pop(effect_id, None)
            case Reconciled(past), _:
                self._due.pop(f"reconcile {past.effect_id}", None)

    def seconds_left(self) -> float:
        return max(_SHORTEST_WAIT, min(self._nearest()[0], _LONGEST_WAIT))

    def passed(self) -> Ending | None:
        left, ending = self._nearest()
        return (self.pause or ending) if left <= 0 else None

    def _add(self, name: str, seconds: float, ending: Ending) -> None:
        self._due[name] = time.monotonic() + seconds, ending

    def _nearest(self) -> tuple[float, Ending]:
        """The seconds until the next deadline at the earliest, and how that ends the attempt."""
        now = time.monotonic()
        left = [(moment - now, ending) for moment, ending in self._due.values()]
        left.append((self._budget - self._clock.seconds(), self._spent))
        return min(left, key=lambda due: due[0])
