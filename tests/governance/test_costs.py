"""What replies cost, and the budget in money."""

from decimal import Decimal

import pytest

from interlock.governance.calls import budgets
from interlock.models import Run, RunUsage
from interlock.protocol.endings import Lost
from interlock.protocol.wire import Note, Spend
from interlock.runs import attempts, transcript
from interlock.runtime.langgraph.guard.state import Halted
from tests.support import rows
from tests.support.spending import PRICES, Executor, spend, used


def under_budget(people, cost):
    rows.set_policy(f"{PRICES}[agents.billing.budgets]\ncost = {cost}")
    return Executor(rows.running(people.otto))


def test_each_reply_is_priced_exactly_and_once(people):
    rows.set_policy(PRICES)
    cached = used("large-2", 1000, 7, cached_tokens=600, cache_write_tokens=100)
    run = spend(people.otto, *[used("small", 1, 1)] * 10, cached, used("other"))
    assert (run.cost, run.currency) == (Decimal("0.000003") + Decimal("0.00156"), "USD")
    assert (run.model_calls, run.tokens, run.unpriced_tokens) == (12, 2127, 1100)
    assert sum(RunUsage.objects.values_list("cost", flat=True)) == run.cost


def test_a_note_that_repeats_some_replies_counts_only_the_others(people):
    attempt = rows.running(people.otto)
    first, second, third = ((1100 * number, used()) for number in (1, 2, 3))
    transcript.note(attempt, Note([], replies=[first]))
    budgets.spend(attempt, Spend(model_calls=2))
    for replies in [first, second], [first], [second, third]:
        transcript.note(attempt, Note([], replies=replies))
    assert (
        Run.objects.get().tokens == sum(RunUsage.objects.values_list("tokens", flat=True)) == 3300
    )


def test_a_new_price_leaves_what_was_spent_as_it_was(people):
    executor = Executor(rows.running(people.otto))
    executor.calls(used("small", 10**5, 0))
    rows.set_policy(PRICES)
    executor.calls(used("small", 10**5, 0))
    rows.set_policy(PRICES.replace("input = 0.1", "input = 5"))
    run = executor.calls(used("small", 10**5, 0))
    assert (run.cost, run.unpriced_tokens) == (Decimal("0.51"), 10**5)


def test_the_reply_that_passes_the_budget_is_counted_and_stops_the_run(people):
    executor = under_budget(people, 0.01)
    executor.calls(used(), used())
    assert executor.asked == ["Spend", "Spend"]
    with pytest.raises(Halted, match=r"spent its cost budget of 0\.01 USD"):
        executor.calls(used())
    assert (Run.objects.get().cost, executor.meter.failure.owner) == (Decimal("0.0135"), "policy")


def test_the_budget_holds_across_a_crash_and_starts_no_call_once_it_is_reached(people):
    executor = under_budget(people, 0.009)
    executor.calls(used())
    again = Executor(rows.claim(rows.end(executor.attempt, Lost("It died.")))[0])
    again.calls(used())
    with pytest.raises(Halted, match="spent its cost budget"):
        again.meter.start_model_call("large")
    assert (again.run.cost, again.run.model_calls) == (Decimal("0.009"), 2)


def test_calls_in_parallel_share_what_is_left(people):
    meter = under_budget(people, 0.005).meter
    meter.start_model_call("large")
    meter.start_model_call("large")
    meter.count(used())
    with pytest.raises(Halted, match="spent its cost budget"):
        meter.count(used())


@pytest.mark.parametrize(
    ("reply", "why", "tokens"),
    [
        (used("", asked_for="other"), 'the model "other" is unpriced. Add it to', 0),
        (used("other"), 'the model "other" is unpriced. Add it to', 1100),
        (used(""), "a model that gives no name is unpriced", 1100),
        (used(is_estimate=True), 'the model "large" did not report its usage', 1100),
    ],
)
def test_under_a_budget_nothing_unpriced_goes_on(people, reply, why, tokens):
    with pytest.raises(Halted, match=why):
        under_budget(people, 100).calls(reply)
    assert Run.objects.get().unpriced_tokens == tokens


def test_a_budget_that_is_saved_during_a_run_applies_to_its_next_call(people):
    executor = Executor(rows.running(people.otto))
    executor.calls(used())
    rows.set_policy(f"{PRICES}[budgets]\ncost = 0.005")
    attempts.take_policy(executor.attempt)
    executor.calls(used())
    with pytest.raises(Halted, match="spent its cost budget"):
        executor.calls(used())


def test_a_run_never_adds_one_currency_to_another(people):
    executor = under_budget(people, 1)
    executor.calls(used())
    rows.set_policy(PRICES.replace("USD", "EUR"))
    with pytest.raises(Halted, match="changed from USD to EUR"):
        executor.calls(used())
    attempts.take_policy(executor.attempt)
    run = executor.calls(used())
    assert (run.cost, run.currency, run.unpriced_tokens) == (Decimal("0.0045"), "USD", 1100)
