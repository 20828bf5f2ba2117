"""How a run is getting on: its share of its budgets, signs of a runaway, and a cancel's stages."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from interlock.models import Attempt, AuditEntry, Run
from interlock.protocol import clock
from interlock.protocol.states import RunStatus

# A healthy run seldom gets this far into a budget, makes one call this often, or is this slow.
_BUDGET_SHARE = 0.75
_REPEATS = 5
_SLOW_STEP = timedelta(minutes=10)


@dataclass(frozen=True)
class Stage:
    name: str
    at: datetime | None


def with_lease(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Reads in the same query what `spent` would otherwise ask for each running run."""
    return runs.annotate(lease_expires_at=Subquery(_open_lease(OuterRef("pk"))))


def _open_lease(run: UUID | OuterRef) -> QuerySet[Attempt, datetime]:
    held = Attempt.objects.filter(run=run, ended_at=None)
    return held.values_list("lease_expires_at", flat=True)


def spent(run: Run) -> dict[str, float]:
    """With the attempt that is running, up to when its worker was last heard of."""
    if run.status != RunStatus.RUNNING:
        return run.spent
    until = timezone.now()
    if (until - run.status_at).total_seconds() > clock.UNHEARD_SECONDS:
        lease = getattr(run, "lease_expires_at", None) or next(iter(_open_lease(run.pk)), None)
        until = clock.worked_until(until, lease) if lease else until
    running = max(0, (until - run.status_at).total_seconds())
    return run.spent | {"active_time": run.active_time + running}


def fullest_budget(run: Run) -> tuple[float, str]:
    used = spent(run)
    shares = [(min(1, used[name] / limit), name) for name, limit in run.budgets.items() if limit]
    return max(shares, default=(0, ""))


def runaway_signs(run: Run) -> list[str]:
    if run.has_ended:
        return []
    signs = []
    share, budget = fullest_budget(run)
    if run.repeats >= _REPEATS:
        signs.append(f"Made the same call {run.repeats} times")
    if share >= _BUDGET_SHARE:
        signs.append(f"Used {share:.0%} of its {budget} budget")
    still = timezone.now() - max(run.status_at, run.step_at or run.status_at)
    if run.status == RunStatus.RUNNING and still >= _SLOW_STEP:
        signs.append(f"In one step for {still.total_seconds() // 60:.0f} minutes")
    return signs


def cancel_stages(run: Run) -> list[Stage]:
    """Empty unless a cancel had processes to stop. KILL is listed only if it was needed."""
    attempt = run.attempts.order_by("number").last()
    cancelling = run.status == RunStatus.CANCELLING
    if attempt is None or not (cancelling or attempt.ending == "cancelled"):
        return []
    asked = AuditEntry.objects.filter(run_id=run.pk, action="run.cancel_requested")
    return [
        Stage("Requested", asked.values_list("at", flat=True).first()),
        *(
            [Stage("Terminating", attempt.terminating_at)]
            * bool(cancelling or attempt.terminating_at)
        ),
        *([Stage("Killed", attempt.killing_at)] * bool(attempt.killing_at)),
        Stage("Confirmed stopped", run.status_at if run.stop_confirmed else None),
    ]


def typing(run: Run) -> str:
    return run.attempts.filter(ended_at=None).values_list("typing", flat=True).first() or ""
