"""Counts a run's model calls and tokens. The guard counts tool calls, and the worker keeps time."""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from interlock.database import prepared
from interlock.models import Attempt, Run
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.wire import Halt, Spend
from interlock.runs.transitions import lock_run_for


@prepared.query
def _counted(attempt_id: UUID) -> QuerySet[Attempt, tuple[int, int]]:
    return Attempt.objects.filter(pk=attempt_id).values_list("model_calls", "tokens")


@transaction.atomic
def spend(attempt: Attempt, totals: Spend) -> Halt | None:
    run = lock_run_for(attempt)
    [(model_calls, tokens)] = _counted(attempt.pk)
    run.model_calls += totals.model_calls - model_calls
    run.tokens += totals.tokens - tokens
    limits = run.limits
    out_of_tokens = run.tokens + totals.starting > limits.tokens
    halt = Halt(limits.spent("tokens"), Owner.POLICY) if out_of_tokens else None
    if totals.starting:
        if run.status != RunStatus.RUNNING:
            return Halt("The run is being cancelled.")
        if run.model_calls > limits.model_calls:
            return Halt(limits.spent("model_calls"), Owner.POLICY)
        if halt:
            return halt
        run.step, run.step_at = "model", run.locked_at
    attempt.model_calls, attempt.tokens = totals.model_calls, totals.tokens
    attempt.save(update_fields=["model_calls", "tokens"])
    run.save(update_fields=["model_calls", "tokens", "step", "step_at"])
    return halt


def count_tokens(run: Run, attempt: Attempt, total: int) -> None:
    """For a locked run. A `spend` with a higher total may have come first."""
    [(_, counted)] = _counted(attempt.pk)
    if total > counted:
        run.tokens, attempt.tokens = run.tokens + total - counted, total
        attempt.save(update_fields=["tokens"])
        run.save(update_fields=["tokens"])
