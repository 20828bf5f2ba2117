"""Counts a run's model calls and tokens. The guard counts tool calls, and the worker keeps time."""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from interlock.database import prepared
from interlock.models import Attempt, Run
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.wire import Halt, Spend
from interlock.runs.transitions import lock_run_for

# For a locked run.
save_counts = prepared.Write("""
    UPDATE interlock_run
    SET tool_calls = %(tool_calls)s, model_calls = %(model_calls)s, tokens = %(tokens)s,
        repeats = %(repeats)s, step = %(step)s, step_at = %(step_at)s
    WHERE id = %(id)s
""")
_save_attempt_counts = prepared.Write("""
    UPDATE interlock_attempt SET model_calls = %(model_calls)s, tokens = %(tokens)s
    WHERE id = %(id)s
""")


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
    _save_attempt_counts(attempt)
    save_counts(run)
    return halt


def count_tokens(run: Run, attempt: Attempt, total: int) -> None:
    """For a locked run. A `spend` with a higher total may have come first."""
    [(attempt.model_calls, counted)] = _counted(attempt.pk)
    if total > counted:
        run.tokens, attempt.tokens = run.tokens + total - counted, total
        _save_attempt_counts(attempt)
        save_counts(run)
