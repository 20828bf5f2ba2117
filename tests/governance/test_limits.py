from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db.models import F

from interlock.governance.calls import guard, journal, proposals, refusals
from interlock.governance.reviews import deciding
from interlock.governance.rules import limits
from interlock.models import AuditEntry, LimitUse, Run
from interlock.protocol import verdicts, wire
from interlock.protocol.endings import Paused
from interlock.protocol.interrupts import Shape
from interlock.protocol.states import EffectStatus
from interlock.runtime.worker import database
from tests.support import rows

TWENTY = 'then = "allow"\nlimit = { sum = "amount", at_most = 20, per = "1h" }'


def begin(attempt, amount, key=None, **more):
    call = rows.begin(key or f"pay-{amount}", amount=amount)
    return guard.begin(attempt, replace(call, facts=call.facts | more))


def starts(attempt, amount, key=None, **more):
    return isinstance(begin(attempt, amount, key, **more), verdicts.Proceed)


def finish(attempt, started, status):
    result = ("typed", b"done")
    journal.finish(attempt, wire.Finish(effect_id=started.effect_id, status=status, result=result))


def card(attempt, amount):
    held = begin(attempt, amount)
    question = rows.call(f"pay-{amount}", args={"amount": amount}, shape=Shape.RULE)
    run = rows.end(attempt, Paused([], [replace(held, question=question)]))
    return run.reviews.get(kind="tool_call")


@pytest.fixture
def attempt(people):
    rows.set_rule(TWENTY)
    return rows.running(people.otto)


def test_calls_in_flight_count_and_the_card_shows_what_is_used(attempt):
    assert [starts(attempt, amount) for amount in (9, 8)] == [True, True]
    assert card(attempt, 7).over_limit == (
        'The rule "the rule" allows up to a total amount of 20 in 1h for each agent. '
        "Used so far: 17. This call would make it 24."
    )


def test_decimals_add_up_exactly(people):
    rows.set_rule(TWENTY.replace("20", "0.3"))
    attempt = rows.running(people.otto)
    assert [starts(attempt, amount) for amount in (0.1, 0.2, 0.01)] == [True, True, False]


@pytest.mark.parametrize("amount", [-100, None, "5", True, [1], float("1e400")])
def test_an_amount_that_cannot_be_counted_is_reviewed_and_buys_no_room(attempt, amount):
    shown = {"(unreadable)": "a number that is not finite"} if amount == float("inf") else amount
    assert not starts(attempt, shown, "odd")
    assert [starts(attempt, amount) for amount in (20, 1)] == [True, False]


def test_an_approved_negative_amount_buys_no_room_either(people, attempt):
    finish(attempt, begin(attempt, 20), EffectStatus.SUCCEEDED)
    review = card(attempt, -15)
    deciding.decide(person=people.rosa, review_id=review.pk, body={"type": "approve"})
    resumed = rows.claim(review.run)[0]
    assert [starts(resumed, amount) for amount in (-15, 1)] == [True, False]


def test_a_call_that_a_person_approves_past_the_limit_counts_too(people, attempt):
    review = card(attempt, 25)
    deciding.decide(person=people.rosa, review_id=review.pk, body={"type": "approve"})
    resumed = rows.claim(review.run)[0]
    assert [starts(resumed, amount) for amount in (25, 1)] == [True, False]


@pytest.mark.parametrize(("status", "is_freed"), [("failed", True), ("unknown", False)])
def test_only_a_failure_gives_its_room_back(attempt, status, is_freed):
    finish(attempt, begin(attempt, 15), EffectStatus(status))
    assert starts(attempt, 10) == is_freed


def test_a_retry_needs_the_room_that_its_failure_gave_back(attempt):
    finish(attempt, begin(attempt, 15), EffectStatus.FAILED)
    finish(attempt, begin(attempt, 15), EffectStatus.FAILED)
    assert starts(attempt, 10)
    assert isinstance(begin(attempt, 15), verdicts.Held)


def test_room_comes_back_as_the_window_moves_and_not_when_a_run_is_deleted(people, attempt):
    assert starts(attempt, 20)
    Run.objects.all().delete()
    assert not starts(rows.running(people.otto), 1)
    LimitUse.objects.update(created_at=F("created_at") - timedelta(minutes=61))
    limits.forget_old()
    assert (starts(rows.running(people.otto), 1), LimitUse.objects.count()) == (True, 2)


def test_a_higher_limit_keeps_the_history(people, attempt):
    assert starts(attempt, 20)
    rows.set_rule(TWENTY.replace("20", "25"))
    assert [starts(attempt, amount) for amount in (5, 1)] == [True, False]


@pytest.mark.parametrize(
    ("by", "others"),
    [
        ("agent", [False, False, False]),
        ("requester", [False, False, True]),
        ("run", [False, True, True]),
        ("args.customer", [True, False, False]),
    ],
)
def test_each_has_a_limit_of_their_own(people, by, others):
    rows.set_rule(f'then = "allow"\nlimit = {{ at_most = 1, per = "1d", by = "{by}" }}')
    first = rows.running(people.otto)
    assert starts(first, 1, customer="acme")
    assert others == [
        starts(first, 2, customer="bolt"),
        starts(rows.running(people.otto), 3, customer="acme"),
        starts(rows.running(people.ana), 4, customer="acme"),
    ]


def test_a_spent_limit_asks_for_what_the_next_rule_would(people):
    rest = '[[rules]]\nname = "rest"\ntool = "*"\nthen = "review"\napprovals = 2'
    rows.set_rule(f"{TWENTY}\n{rest}")
    [terms] = card(rows.running(people.otto), 21).rules
    assert (terms.rule, terms.approvals) == ("rest", 2)


def test_a_call_that_passed_its_gate_is_held_if_the_room_has_gone_since(people, attempt):
    question = rows.call("pay-15", args={"amount": 15})
    assert refusals.answer(attempt, [question]) != {}
    assert starts(rows.running(people.otto), 10)
    assert "Used so far: 10." in card(attempt, 15).over_limit


def test_a_request_of_hand_written_code_and_its_call_count_once(attempt):
    asked = rows.call("", args={"amount": 15}, shape=Shape.AGENT_INBOX)
    assert refusals.answer(attempt, [asked]) != {}
    assert [starts(attempt, amount) for amount in (6, 15, 5)] == [False, True, True]


def test_a_call_that_the_graph_carries_out_itself_counts(attempt):
    def hand_over(key):
        call = wire.Proposed(id=key, key=key, namespace="", tool="transfer", args={"amount": 15})
        request = wire.HandOver(
            call=call, facts=call.args, checkpoint_id="", is_guardable=False, may_run=True
        )
        return proposals.hand_over(attempt, request)

    assert (hand_over("one"), hand_over("one")) == (None, None)
    assert isinstance(hand_over("two"), verdicts.Halt)


def test_identical_calls_that_middleware_carries_out_each_count(attempt):
    given = [
        proposals.screen(attempt, wire.Screen(rows.begin(key, amount=9), False)) for key in "abc"
    ]
    assert given == [None, None, verdicts.Held("", "c")]


def test_a_proposal_its_request_and_its_call_count_once_also_when_the_node_runs_again(attempt):
    call = wire.Proposed(id="p", key="p", namespace="", tool="transfer", args={"amount": 15})
    handed = wire.HandOver(
        call=call, facts=call.args, checkpoint_id="", is_guardable=True, may_run=True
    )
    assert proposals.hand_over(attempt, handed) is None
    assert refusals.answer(attempt, [rows.call("p", args=call.args, shape=Shape.AGENT_INBOX)]) != {}
    started = guard.begin(attempt, rows.begin("own", amount=15, proposal=call))
    finish(attempt, started, EffectStatus.SUCCEEDED)
    assert proposals.hand_over(attempt, handed) is None
    assert LimitUse.objects.get().amount == 15
    assert isinstance(
        guard.begin(attempt, rows.begin("again", amount=15, proposal=call)), verdicts.Held
    )


def test_an_approval_past_the_limit_counts_even_if_the_call_never_meets_the_guard(people, attempt):
    deciding.decide(person=people.rosa, review_id=card(attempt, 100).pk, body={"type": "approve"})
    assert not starts(rows.running(people.otto), 1)


def test_a_limit_gives_no_masked_amount_away(client, people):
    rows.set_rule(f'{TWENTY}\n[tools.transfer]\nmask = ["amount"]')
    review = card(rows.running(people.otto), 73519)
    deciding.decide(person=people.rosa, review_id=review.pk, body={"type": "approve"})
    client.force_login(people.rosa)
    shown = [
        review.over_limit,
        client.get("/rules").text,
        *AuditEntry.objects.values_list("detail"),
    ]
    assert ("does not fit" in review.over_limit, "73,519" in str(shown)) == (True, False)


def test_runs_that_race_never_pass_the_limit(committed):
    rows.set_rule(TWENTY)
    attempts = [rows.running(committed.otto) for _ in range(12)]
    with ThreadPoolExecutor(len(attempts)) as threads:
        started = list(threads.map(lambda each: database.STEPS.run(starts, each, 6), attempts))
    assert started.count(True) == 3
