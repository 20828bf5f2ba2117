"""What needs a second policy, a clock or a race."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from django.db import connection
from django.db.models.functions import Now

from interlock.governance.calls import guard, journal, refusals
from interlock.governance.reviews import deciding, expiry
from interlock.governance.reviews.review_list import inbox
from interlock.models import AuditEntry, Delivery, Person, Review
from interlock.protocol.endings import Paused
from interlock.protocol.errors import Conflict, Forbidden, Invalid
from interlock.protocol.states import EffectStatus
from interlock.protocol.verdicts import Proceed, Tell
from interlock.protocol.wire import Finish
from tests.support import rows
from tests.support.console import eventually

DENY = 'then = "deny"'
SOON = 'then = "review"\nexpires_after = "1h"'


def claim(run, rule):
    rows.set_rule(rule)
    return rows.claim(run)[0]


def waiting(people, rule):
    attempt = claim(rows.queued(people.otto), rule)
    assert refusals.answer(attempt, [rows.call()]) == {}
    return rows.end(attempt, Paused([rows.call()])).reviews.get()


def decide(person, review, type="approve"):
    return deciding.decide(person=person, review_id=review.pk, body={"type": type})


def pass_deadline(review):
    Review.objects.filter(pk=review.pk).update(expires_at=Now())


@pytest.mark.parametrize("first", ["", 'then = "review"'])
def test_a_verdict_is_frozen_and_a_rerun_meets_the_new_rules(people, first):
    review = waiting(people, first)
    decide(people.rosa, review)
    attempt = claim(review.run, DENY)
    started = guard.begin(attempt, rows.begin())
    assert isinstance(started, Proceed)
    journal.finish(attempt, Finish(effect_id=started.effect_id, status=EffectStatus.UNKNOWN))
    lost = rows.end(attempt, Paused([])).reviews.get(kind="unknown_outcome")
    decide(people.otto, lost, "did_not_happen")
    verdict = guard.begin(claim(review.run, DENY), rows.begin())
    assert (type(verdict), "denies" in verdict.text) == (Tell, True)


def test_a_rerun_is_not_let_off_by_rules_that_have_become_lenient(people):
    review = waiting(people, 'then = "review"')
    decide(people.rosa, review)
    attempt = claim(review.run, 'then = "allow"')
    started = guard.begin(attempt, rows.begin())
    journal.finish(attempt, Finish(effect_id=started.effect_id, status=EffectStatus.UNKNOWN))
    decide(
        people.otto, rows.end(attempt, Paused([])).reviews.get(status="pending"), "did_not_happen"
    )
    assert guard.begin(claim(review.run, 'then = "allow"'), rows.begin()).effect_id == ""


def test_a_late_decision_is_refused_even_before_any_worker_has_noticed(people):
    review = waiting(people, SOON)
    expiry.enforce()
    assert rows.status(review) == "pending"
    pass_deadline(review)
    with pytest.raises(Conflict, match="expired"):
        decide(people.rosa, review)
    expiry.enforce()
    assert (rows.status(review), rows.status(review.run)) == ("expired", "queued")


def test_a_decision_that_races_the_deadline_has_one_outcome(committed):
    def racing(action):
        start.wait()
        try:
            return action()
        except Conflict:
            return None
        finally:
            connection.close()

    for _ in range(15):
        review, start = waiting(committed, SOON), threading.Barrier(3)

        def expire(review=review):
            Review.objects.filter(pk=review.pk, status="pending").update(expires_at=Now())
            expiry.enforce()

        with ThreadPoolExecutor(3) as pool:
            won, *_ = pool.map(racing, [lambda r=review: decide(committed.rosa, r), expire, expire])
        closings = AuditEntry.objects.filter(
            run_id=review.run_id, action__in=["review.decided", "review.expired"]
        )
        assert [entry.action for entry in closings] == [f"review.{rows.status(review)}"]
        assert (review.status == "decided") == bool(won)


def test_an_inbox_has_what_its_owner_can_vote_on(people):
    people.rosa.groups = people.ana.groups = ["finance"]
    routed = waiting(people, 'then = "review"\ngroup = "finance"\napprovals = 2')
    assert [inbox(who).count() for who in (people.rosa, people.ana, people.remy)] == [1, 1, 0]
    decide(people.rosa, routed)
    assert [inbox(who).count() for who in (people.rosa, people.ana)] == [0, 1]
    people.ana.groups = []
    with pytest.raises(Forbidden, match="group finance"):
        decide(people.ana, routed)


@pytest.mark.parametrize(("allowed", "cards"), [("true", 1), ("false", 0)])
def test_a_requester_who_may_not_approve_has_no_card(people, allowed, cards):
    attempt = claim(rows.queued(people.ana), f'then = "review"\nallow_requester = {allowed}')
    refusals.answer(attempt, [rows.call()])
    rows.end(attempt, Paused([rows.call()]))
    assert [inbox(who).count() for who in (people.ana, people.rosa)] == [cards, 1]


def test_the_people_who_may_decide_are_told_of_a_review_and_of_its_escalation(people):
    for person, group in (people.rosa, "finance"), (people.remy, "managers"), (people.ana, "none"):
        Person.objects.filter(pk=person.pk).update(groups=[group], email="a@example.com")
    text = '[[notify]]\nname = "mail"\nemail = "deciders"'
    rule = 'then = "review"\ngroup = "finance"\nescalate_after = "1ms"\nescalate_to = "managers"'
    waiting(people, f"{rule}\n{text}")
    eventually(lambda: expiry.enforce() or Delivery.objects.count() > 1)
    assert sorted(Delivery.objects.values_list("event", "username")) == [
        ("review.escalated", "remy"),
        ("review.escalated", "rosa"),
        ("review.opened", "rosa"),
    ]


def edit(person, review, amount, version=1):
    body = {"type": "edit", "args": {"amount": amount}}
    return deciding.decide(person=person, review_id=review.pk, body=body, version=version)


def test_an_edit_that_makes_a_condition_fail_is_refused(people):
    review = waiting(people, 'then = "deny"\nwhen = "900 / args.amount > 1"')
    with pytest.raises(Invalid, match="failed"):
        edit(people.rosa, review, 0)
    assert rows.status(review) == "pending"


def test_the_guard_judges_an_edit_by_the_rules_that_it_was_made_under(people):
    review = waiting(people, "")
    rule = 'then = "deny"\nwhen = "args.amount == 7"'
    rows.set_rule(rule)
    edit(people.rosa, review, 6)
    validated = replace(rows.begin(amount=6), facts={"amount": 7})
    assert "denies" in guard.begin(claim(review.run, rule), validated).text


def test_the_vote_of_somebody_who_has_been_deactivated_counts_no_longer(people):
    review = waiting(people, 'then = "review"\napprovals = 2')
    decide(people.rosa, review)
    Person.objects.filter(pk=people.rosa.pk).update(is_active=False)
    assert decide(people.remy, review).status == "pending"
    assert decide(people.ana, review).status == "decided"
