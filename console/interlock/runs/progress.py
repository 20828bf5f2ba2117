"""How a run is getting on: its share of its budgets, signs of a runaway, and a cancel's stages."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

from django.db.models import BooleanField, OuterRef, Q, QuerySet, Subquery
from django.db.models.expressions import RawSQL
from django.db.models.functions import Length, Right
from django.utils import timezone

from interlock.models import Attempt, AuditEntry, Run
from interlock.protocol import clock, repeats
from interlock.protocol.states import ACTIVE, RunStatus
from interlock.runs.long_texts import PREVIEW_CHARACTERS

# A healthy run seldom gets this far into a budget, repeats itself this often, or is this slow.
_BUDGET_SHARE = 0.75
_REPEATS = 5
_SLOW_STEP = timedelta(minutes=10)
_PIECE = 1_000
# What `runaway_signs` says, for Postgres. The subquery reads a run's budgets only once.
_SHOWS_A_SIGN = """
    run.repeats >= %s
    OR (
        run.status = 'running' AND NOT run.is_outside
        AND greatest(run.status_at, run.step_at) <= now() - %s
    )
    OR (
        SELECT greatest(
            run.tool_calls / nullif(budget.tool_calls, 0),
            run.model_calls / nullif(budget.model_calls, 0),
            run.tokens / nullif(budget.tokens, 0),
            run.cost / nullif(budget.cost, 0),
            (run.active_time + CASE WHEN run.status = 'running' AND NOT run.is_outside THEN (
                SELECT greatest(0, extract(
                    epoch FROM least(now(), min(lease_expires_at) - %s) - run.status_at
                ))
                FROM interlock_attempt WHERE run_id = run.id AND ended_at IS NULL
            ) ELSE 0 END) / nullif(budget.active_time, 0)
        ) >= %s
        FROM json_to_record(run.budgets::json) AS budget (
            tool_calls float, model_calls float, tokens float, cost numeric, active_time float
        )
    )
""".replace("run.", "interlock_run.")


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
    """With the attempt that is running, up to when its worker was last heard of.

    A run elsewhere is `running` between its calls too. Only the time of those counts.
    """
    if run.status != RunStatus.RUNNING or run.is_outside:
        return run.spent
    until = timezone.now()
    if (until - run.status_at).total_seconds() > clock.UNHEARD_SECONDS:
        lease = getattr(run, "lease_expires_at", None) or next(iter(_open_lease(run.pk)), None)
        until = clock.worked_until(until, lease) if lease else until
    running = max(0, (until - run.status_at).total_seconds())
    return run.spent | {"active_time": run.active_time + running}


def fullest_budget(run: Run) -> tuple[float, str]:
    used, limits = spent(run), run.limits
    shares = [(used[name] / run.budgets[name], name) for name in used if run.budgets.get(name)]
    if cost := Decimal(limits.cost or 0):
        shares.append((float(run.cost / cost), "cost"))
    share, name = max(shares, default=(0, ""))
    return min(1, share), name


def is_runaway() -> Q:
    """`runaway_signs` as a filter on runs."""
    unheard = clock.LEASE - timedelta(seconds=clock.UNHEARD_SECONDS)
    signs = RawSQL(_SHOWS_A_SIGN, [_REPEATS, _SLOW_STEP, unheard, _BUDGET_SHARE], BooleanField())
    return Q(signs, status__in=[RunStatus.QUEUED, *ACTIVE])


def runaway_signs(run: Run) -> list[str]:
    if run.has_ended:
        return []
    signs = []
    share, budget = fullest_budget(run)
    if run.repeats >= _REPEATS:
        signs.append(repeats.words(run.exchanges, run.repeats))
    if share >= _BUDGET_SHARE:
        signs.append(f"Used {share:.0%} of its {budget} budget")
    still = timezone.now() - max(run.status_at, run.step_at or run.status_at)
    if run.status == RunStatus.RUNNING and not run.is_outside and still >= _SLOW_STEP:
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


def typing(run: Run) -> list[tuple[int, str]]:
    """The end of the message that the model is writing, as pieces with their offsets in it.

    Only the last piece changes as the message grows.
    """
    attempt = run.attempts.filter(ended_at=None)
    end, length = attempt.values_list(
        Right("typing", PREVIEW_CHARACTERS), Length("typing")
    ).first() or ("", 0)
    skipped = length - len(end)
    starts = range(skipped + -skipped % _PIECE, length, _PIECE)
    return [(start, end[start - skipped :][:_PIECE]) for start in starts]
