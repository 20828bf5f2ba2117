"""Counts a run's model calls and tokens. The guard counts tool calls, and the worker keeps time."""

from django.db import transaction

from interlock.actions import transcript
from interlock.actions.transitions import lock_run_for
from interlock.models import Attempt
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.wire import Halt, Note, Spend
from interlock.queries import calls


@transaction.atomic
def spend(attempt: Attempt, totals: Spend, news: Note | None = None) -> Halt | None:
    run = lock_run_for(attempt)
    if news:
        transcript.write(run, attempt, news)
    [(model_calls, tokens)] = calls.spent_by(attempt.pk)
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
