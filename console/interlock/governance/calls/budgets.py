"""Counts a run's model calls, tokens and money.

The guard counts tool calls, and the worker keeps time.
"""

from decimal import Decimal
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from interlock.database import prepared
from interlock.governance.rules import versions
from interlock.models import Attempt, Run, RunUsage
from interlock.protocol import repeats
from interlock.protocol.prices import Prices, Used
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.verdicts import Allowance, Halt
from interlock.protocol.wire import Overspent, Spend
from interlock.runs.transitions import lock_run_for

# For a locked run.
save_counts = prepared.Write("""
    UPDATE interlock_run
    SET tool_calls = %(tool_calls)s, model_calls = %(model_calls)s, tokens = %(tokens)s,
        cost = %(cost)s, currency = %(currency)s, priced_tokens = %(priced_tokens)s,
        step = %(step)s, step_at = %(step_at)s
    WHERE id = %(id)s
""")
_save_attempt_counts = prepared.Write("""
    UPDATE interlock_attempt SET model_calls = %(model_calls)s, tokens = %(tokens)s
    WHERE id = %(id)s
""")
_add_usage = prepared.Write("""
    INSERT INTO interlock_runusage AS old (
        run_id, hour, agent, model, currency, cost,
        tokens, input_tokens, output_tokens, cached_tokens, estimated_tokens
    ) VALUES (
        %(run)s, %(hour)s, %(agent)s, %(model)s, %(currency)s, %(cost)s,
        %(tokens)s, %(input_tokens)s, %(output_tokens)s, %(cached_tokens)s, %(estimated_tokens)s
    ) ON CONFLICT (run_id, hour, model, currency) DO UPDATE SET
        cost = old.cost + excluded.cost,
        tokens = old.tokens + excluded.tokens,
        input_tokens = old.input_tokens + excluded.input_tokens,
        output_tokens = old.output_tokens + excluded.output_tokens,
        cached_tokens = old.cached_tokens + excluded.cached_tokens,
        estimated_tokens = old.estimated_tokens + excluded.estimated_tokens
""")
_save_exchanges = prepared.Write("""
    UPDATE interlock_run SET exchanges = %(exchanges)s, repeats = %(repeats)s WHERE id = %(id)s
""")


@prepared.query
def _counted(attempt_id: UUID) -> QuerySet[Attempt, tuple[int, int]]:
    return Attempt.objects.filter(pk=attempt_id).values_list("model_calls", "tokens")


@transaction.atomic
def spend(attempt: Attempt, call: Spend) -> Halt | Allowance:
    """Counts a model call that is about to start, unless it may not."""
    run = lock_run_for(attempt)
    if run.status != RunStatus.RUNNING:
        return Halt("The run is being cancelled.")
    [(counted, attempt.tokens)] = _counted(attempt.pk)
    run.model_calls += call.model_calls - counted
    if reason := _why_not_start(run, call.model):
        return Halt(reason, Owner.POLICY)
    run.step, run.step_at = "model", run.locked_at
    attempt.model_calls = call.model_calls
    _save_attempt_counts(attempt)
    save_counts(run)
    limits = run.limits
    if limits.cost is None:
        return Allowance(limits.tokens - run.tokens)
    return Allowance(limits.tokens - run.tokens, Decimal(limits.cost) - run.cost, _prices(run))


def _why_not_start(run: Run, model: str) -> str:
    limits, prices = run.limits, _prices(run)
    if run.model_calls > limits.model_calls:
        return limits.spent("model_calls")
    if run.tokens >= limits.tokens:
        return limits.spent("tokens")
    if limits.cost is None:
        return ""
    # A model that does not say its name beforehand is judged by its first reply.
    if not prices.models or (model and prices.of(model) is None):
        return _why_unpriced(run, model)
    return limits.spent("cost", prices.currency) if run.cost >= Decimal(limits.cost) else ""


@transaction.atomic
def judge(attempt: Attempt, doubt: Overspent) -> Halt | None:
    """The reply has been counted. The budgets may have changed since the executor heard of them."""
    run = lock_run_for(attempt)
    limits, prices = run.limits, _prices(run)
    if run.tokens > limits.tokens:
        return Halt(limits.spent("tokens"), Owner.POLICY)
    if limits.cost is None:
        return None
    if prices.cost(doubt.used) is None:
        return Halt(_why_unpriced(run, doubt.used.name, doubt.used.is_estimate), Owner.POLICY)
    if run.cost > Decimal(limits.cost):
        return Halt(limits.spent("cost", prices.currency), Owner.POLICY)
    return None


def _why_unpriced(run: Run, model: str, is_estimate: bool = False) -> str:
    currency = versions.of_run(run).policy.prices.currency
    named = f'the model "{model}"' if model else "a model that gives no name"
    if currency and run.currency not in ("", currency):
        why = f"the prices have changed from {run.currency} to {currency}. Start a new run"
    elif is_estimate:
        why = (
            f"{named} did not report its usage. Have it report usage, or take the cost budget "
            "off this agent in interlock.toml"
        )
    elif model:
        why = f"{named} is unpriced. Add it to [prices] in interlock.toml"
    else:
        why = f"{named} is unpriced. Give it a `model_name`, and a price in interlock.toml"
    return f"The run has a cost budget, and its cost cannot be counted: {why}."


def _prices(run: Run) -> Prices:
    """A run keeps the currency that it first paid in, so prices in another do not apply to it."""
    prices = versions.of_run(run).policy.prices
    return prices if run.currency in ("", prices.currency) else Prices()


def count(run: Run, attempt: Attempt, replies: list[tuple[int, Used]]) -> None:
    """For a locked run. A reply whose running total is on record has been counted before."""
    [(attempt.model_calls, attempt.tokens)] = _counted(attempt.pk)
    for total, used in replies:
        if total > attempt.tokens:
            attempt.tokens = total
            _count_reply(run, used)
    _save_attempt_counts(attempt)
    save_counts(run)


def _count_reply(run: Run, used: Used) -> None:
    prices = _prices(run)
    cost = prices.cost(used)
    run.tokens += used.tokens
    if cost is not None:
        run.priced_tokens += used.tokens
        run.cost, run.currency = run.cost + cost, prices.currency
    row = RunUsage(
        run=run,
        hour=run.locked_at.replace(minute=0, second=0, microsecond=0),
        agent=run.agent,
        model=used.name,
        currency="" if cost is None else prices.currency,
        cost=cost or 0,
        tokens=used.tokens,
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        cached_tokens=used.cached_tokens,
        estimated_tokens=used.tokens if used.is_estimate else 0,
    )
    _add_usage(row)


def count_exchange(run: Run, exchange: str) -> None:
    """For a locked run. `exchange` is a short digest of a call and its result."""
    run.exchanges = repeats.after(run.exchanges, exchange)
    run.repeats = max(run.exchanges.values())
    _save_exchanges(run)
