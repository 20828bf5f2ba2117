from decimal import Decimal

import pytest

from interlock.policy import reading
from interlock.protocol import prices
from interlock.protocol.errors import SetupError
from tests.support.spending import PRICES, used

USD = '[prices]\ncurrency = "USD"\n'


def parse(text):
    return reading.parse(text, "interlock.toml")


@pytest.mark.parametrize(
    ("reply", "cost"),
    [
        (used("large-mini", 10**6, 0), "0.000001"),
        (used("large-mini-2030", 10**6, 0, asked_for="large-mini"), "0.000001"),
        (used("large-2030", 10**6, 0, asked_for="router"), "3"),
        (used("small", 10**6, 10**6, cached_tokens=500), "0.3"),
        (used("large", is_free=True), "0"),
        (used("large", is_estimate=True), None),
        (used("Small"), None),
    ],
)
def test_an_exact_name_wins_and_then_a_pattern(reply, cost):
    found = parse(PRICES + 'large-mini = { input = 0.000001, output = "0" }').prices
    assert found.cost(reply) == (cost and Decimal(cost))


def test_an_agents_cost_budget_overrides_the_general_one():
    policy = parse(PRICES + '[budgets]\ncost = 5\n[agents."b*".budgets]\ncost = 0.1')
    assert [policy.budgets_of(name).cost for name in "ab"] == ["5.00", "0.10"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[prices]\na = { input = 1, output = 1 }", "line 1: prices: It needs a currency"),
        ('[prices]\ncurrency = "$"', "line 2: prices.currency: Write its three capital"),
        (USD + "a = { input = 1 }", "line 3: prices.a: It needs a price for 'output'"),
        (USD + "a = { input = 1, ouput = 1 }", "Did you mean 'output'"),
        (USD + "a-1.5 = { input = 1, output = 1 }", "name in quotes"),
        (USD + "a = 3", "name in quotes"),
        *(
            (USD + f"a = {{ input = {given}, output = 1 }}", "is not an amount")
            for given in ("-1", "nan", "inf", "true", '"$2"', '"2,50"', "1e-7", "1e9", "[1]")
        ),
        ("[budgets]\ncost = 5", r"line 2: budgets.cost: A cost budget needs \[prices\]"),
        (USD + "[agents.a.budgets]\ncost = 5", "line 4: agents.a.budgets.cost: A cost budget"),
    ],
)
def test_a_mistake_is_named(text, problem):
    with pytest.raises(SetupError, match=problem):
        parse(text)


@pytest.mark.parametrize(
    ("amount", "shown"),
    [("0", "0.00"), ("1e-9", "under 0.0001"), ("0.00456", "0.0046"), ("1234.565", "1,234.57")],
)
def test_only_nothing_is_shown_as_zero(amount, shown):
    assert prices.words(Decimal(amount), "EUR") == f"{shown} EUR"
