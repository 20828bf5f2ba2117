"""Why a run is not getting on."""

from datetime import datetime, timedelta

from django.utils import timezone

from interlock.models import Run
from interlock.protocol import clock
from interlock.protocol.states import RunStatus
from interlock.runs import capacity, queue

# A worker beats every second, and a busy one may miss a beat or two.
_SILENCE = timedelta(seconds=4)


def held_up(run: Run) -> str:
    if run.status != RunStatus.QUEUED:
        return ""
    if queue.run_ahead_of(run):
        return "It starts when the run before it on this thread has ended."
    return capacity.why_waiting(run.agent)


def silent_since(run: Run) -> datetime | None:
    """Its worker's last heartbeat, if that is long ago. The run was read `with_lease`."""
    lease: datetime | None = vars(run)["lease_expires_at"]
    if lease is None or timezone.now() - (lease - clock.LEASE) < _SILENCE:
        return None
    return lease - clock.LEASE
