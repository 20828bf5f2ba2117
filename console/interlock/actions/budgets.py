"""Counts a run's model calls and tokens. The guard counts tool calls, and the worker keeps time."""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock.actions.transitions import lock_run_for
from interlock.database import prepared
from interlock.models import Attempt
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.wire import Halt, Spend


@prepared.query
def _counted(attempt_id: UUID) -> QuerySet[Attempt]:
    return Attempt.objects.filter(pk=attempt_id).only("model_calls", "tokens")


@transaction.atomic
def spend(attempt: Attempt, totals: Spend) -> Halt | None:
    run = lock_run_for(attempt)
    [counted] = _counted(attempt.pk)
    run.model_calls += totals.model_calls - counted.model_calls
    run.tokens += totals.tokens - counted.tokens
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
    counted.model_calls, counted.tokens = totals.model_calls, totals.tokens
    counted.save()
    if totals.starting:
        run.step, run.step_at = "model", Now()
    run.save(update_fields=["model_calls", "tokens", "step", "step_at"])
    return halt
