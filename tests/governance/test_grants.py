from dataclasses import replace

import pytest
from django.db.models.functions import Now

from interlock.governance.calls import guard, journal, proposals, refusals
from interlock.governance.grants import grant_list, granting
from interlock.governance.reviews import deciding
from interlock.models import AuditEntry, Grant, Person
from interlock.protocol import verdicts, wire
from interlock.protocol.endings import Paused
from interlock.protocol.errors import Forbidden, Invalid
from interlock.protocol.interrupts import Shape
from interlock.protocol.states import EffectKind, EffectStatus
from tests.support import rows

LARGE = 'when = "args.amount > 1000"\n'


def call(amount, **more):
    args = {"amount": amount} | more.pop("args", {})
    return rows.call(f"pay-{amount}", args=args, **{"effect_kind": "undeclared"} | more)


def asked(people, *questions, requester=None):
    attempt = rows.running(requester or people.otto)
    assert refusals.answer(attempt, list(questions)) == {}
    return list(rows.end(attempt, Paused(list(questions))).reviews.order_by("created_at"))


def approve(person, review, message=None, **grant):
    body = {"type": "approve", "message": message, "grant": grant}
    return deciding.decide(person=person, review_id=review.pk, body=body)


def granted(people, first=None, by=None, requester=None, **grant):
    """The attempt that follows an approval with a grant."""
    [review] = asked(people, first or call(1), requester=requester)
    approve(by or people.rosa, review, **grant)
    return rows.claim(review.run)[0]


def is_covered(attempt, question):
    refusals.answer(attempt, [question])
    return attempt.run.reviews.filter(call_key=question.call_key).exclude(grant=None).exists()


def test_each_use_is_on_record_once_in_the_granters_name(people):
    attempt = granted(people)
    assert refusals.answer(attempt, [call(2)]) == refusals.answer(attempt, [call(2)]) != {}
    assert isinstance(guard.begin(attempt, rows.begin("pay-2", amount=2)), verdicts.Proceed)
    used = AuditEntry.objects.get(action="grant.used")
    assert (used.actor, used.detail["granted_by"]) == ("rosa", "rosa")
    assert (used.detail["args"], Grant.objects.get().used) == ({"amount": 2}, 1)


def test_what_a_grant_approved_is_what_runs(people):
    attempt = granted(people)
    assert is_covered(attempt, call(2))
    assert "not the arguments" in guard.begin(attempt, rows.begin("pay-2", amount=3)).text


def test_it_covers_only_its_tool_in_its_run(people):
    attempt = granted(people)
    assert not is_covered(attempt, call(2, tool="wire"))
    assert not is_covered(rows.running(people.otto), call(2))


@pytest.mark.parametrize(
    ("first", "later", "covers"),
    [
        ({"memo": "rent"}, {"memo": "rent"}, True),
        ({"memo": "rent"}, {"memo": "Rent"}, False),
        ({"memo": "rent"}, {}, False),
        ({}, {}, True),
        ({}, {"memo": None}, False),
        ({"memo": 1}, {"memo": True}, False),
        ({}, {"memo_by_another_name": "x"}, False),
    ],
)
def test_pinned_arguments_must_be_equal(people, first, later, covers):
    attempt = granted(people, call(1, args=first), pinned=["memo"])
    assert is_covered(attempt, call(2, args=later)) == covers


def test_a_masked_argument_is_pinned_by_its_value_and_stays_masked(people):
    rows.set_policy('[tools.transfer]\nmask = ["memo"]')
    attempt = granted(people, call(1, args={"memo": "secret-4111"}), pinned=["memo"])
    later = [call(2, args={"memo": "secret-4111"}), call(3, args={"memo": "secret-4222"})]
    assert [is_covered(attempt, each) for each in later] == [True, False]
    shown = [Grant.objects.get().pinned_args, *AuditEntry.objects.values_list("detail")]
    assert "secret-4" not in str(shown)


def test_it_ends_with_its_uses_its_time_or_its_granters_role(people):
    spent = granted(people, uses=1)
    assert [is_covered(spent, call(amount)) for amount in (2, 3)] == [True, False]
    late = granted(people)
    late.run.grants.update(expires_at=Now())
    assert not is_covered(late, call(2))
    orphan = granted(people, by=people.remy)
    Person.objects.filter(pk=people.remy.pk).update(roles=["auditor"])
    assert not is_covered(orphan, call(2))
    assert [each.run for each in grant_list.list_grants(people.aldo, active=True)] == [orphan.run]


@pytest.mark.parametrize(
    "rule",
    [
        f'{LARGE}then = "deny"',
        f'{LARGE}then = "review"\napprovals = 2',
        f'{LARGE}then = "review"\ngroup = "finance"',
        f'{LARGE}then = "review"\nallow_requester = false',
        f'{LARGE}then = "review"\nrequire_reason = true',
        f'{LARGE}then = "review"\nallow_grants = false',
        f'{LARGE}then = "allow"\nlimit = {{ at_most = 0, per = "1h" }}',
        'when = "args.amount > 1000 && args.misspelt"\nthen = "allow"',
    ],
)
def test_it_passes_no_rule_that_its_granter_could_not_have_met(people, rule):
    rows.set_rule(rule)
    attempt = granted(people, by=people.ana, requester=people.ana)
    assert [is_covered(attempt, call(amount)) for amount in (2, 2000)] == [True, False]
    at_guard = guard.begin(attempt, rows.begin("ungated", amount=3000))
    assert isinstance(at_guard, verdicts.Held | verdicts.Tell)


def test_it_covers_a_call_that_a_rule_holds_at_the_guard(people):
    rows.set_rule('then = "review"\nrequire_reason = true')
    attempt = granted(people, message="These are the refunds of the outage.")
    assert isinstance(guard.begin(attempt, rows.begin("ungated", amount=3)), verdicts.Proceed)
    assert (
        attempt.run.reviews.get(call_key="ungated").outcome_words == "approved by a grant of rosa"
    )


def test_it_passes_no_irreversible_call_no_unknown_outcome_and_no_rejection(people):
    first, rejected = asked(people, call(1), call(9, position=1))
    deciding.decide(person=people.remy, review_id=rejected.pk, body={"type": "reject"})
    approve(people.rosa, first)
    attempt = rows.claim(first.run)[0]
    assert not is_covered(attempt, replace(call(9), call_key="again"))
    assert not is_covered(attempt, call(2, effect_kind="irreversible"))
    lost = guard.begin(attempt, rows.begin("pay-1", amount=1))
    journal.finish(attempt, wire.Finish(effect_id=lost.effect_id, status=EffectStatus.UNKNOWN))
    assert not is_covered(attempt, replace(call(1), call_key="twin"))


@pytest.mark.parametrize("change", ["revoked", "expired", "irreversible"])
def test_a_covered_call_that_has_not_started_is_held_once_the_grant_no_longer_holds(people, change):
    attempt = granted(people)
    assert is_covered(attempt, call(2))
    if change == "revoked":
        granting.revoke(person=people.otto, grant_id=Grant.objects.get().pk)
    elif change == "expired":
        Grant.objects.update(expires_at=Now())
    kind = EffectKind.IRREVERSIBLE if change == "irreversible" else EffectKind.UNDECLARED
    assert isinstance(guard.begin(attempt, rows.begin("pay-2", amount=2, kind=kind)), verdicts.Held)


def test_it_closes_the_later_cards_that_are_open_already(people):
    reviews = asked(people, call(1), call(2), call(3), call(4, tool="wire"))
    approve(people.rosa, reviews[1])
    assert [rows.status(each) for each in reviews] == ["pending", "decided", "decided", "pending"]


@pytest.mark.parametrize(
    ("rule", "question", "grant", "words"),
    [
        ('then = "review"\napprovals = 2', call(1), {}, "2 approvals"),
        ('then = "review"\nallow_grants = false', call(1), {}, "allows no grants"),
        ("", call(1, effect_kind="irreversible"), {}, "irreversible"),
        ("", call(1, effect_kind=""), {}, "cannot tell which tool"),
        ("", call(1), {"pinned": ["amonut"]}, "no argument 'amonut'"),
        ("", call(1), {"pinned": "amount"}, "a list"),
        ("", call(1), {"uses": 0}, "whole number"),
        ("", call(1), {"expires_after": "soon"}, "not a duration"),
        ("", call(1), {"expires_after": "8d"}, "at most 7 days"),
    ],
)
def test_where_no_grant_is_possible_nothing_is_decided(people, rule, question, grant, words):
    rows.set_rule(rule)
    [review] = asked(people, question)
    with pytest.raises(Invalid, match=words):
        approve(people.rosa, review, **grant)
    assert (rows.status(review), review.votes.count(), Grant.objects.count()) == ("pending", 0, 0)


def test_it_pins_the_arguments_as_a_colleague_has_edited_them(people):
    rows.set_rule('when = "args.memo == \'corp\'"\nthen = "review"\ngroup = "finance"')
    people.remy.groups = ["finance"]
    people.remy.save()
    [review] = asked(people, call(1, args={"memo": "eve"}))
    edit = {"type": "edit", "args": {"amount": 1, "memo": "corp"}}
    deciding.decide(person=people.rosa, review_id=review.pk, body=edit)
    body = {"type": "approve", "grant": {"pinned": ["memo"]}}
    deciding.decide(person=people.remy, review_id=review.pk, body=body, version=2)
    attempt = rows.claim(review.run)[0]
    later = [call(2, args={"memo": "eve"}), call(3, args={"memo": "corp"})]
    assert [is_covered(attempt, each) for each in later] == [False, True]


def test_it_leaves_the_open_twin_of_a_rejected_call(people):
    first, rejected, twin = asked(people, call(1), call(9), replace(call(9), call_key="twin"))
    deciding.decide(person=people.remy, review_id=rejected.pk, body={"type": "reject"})
    approve(people.rosa, first)
    assert rows.status(twin) == "pending"


def test_it_passes_no_tool_that_the_policy_has_just_made_irreversible(people):
    rows.set_rule('then = "review"')
    attempt = granted(people)
    rows.set_rule('then = "review"\n[tools.transfer]\neffect = "irreversible"')
    assert not is_covered(attempt, call(2))
    assert isinstance(guard.begin(attempt, rows.begin("ungated", amount=3)), verdicts.Held)


def test_revoking_holds_a_call_before_middleware_and_after_a_hand_written_request(people):
    attempt = granted(people)
    assert is_covered(attempt, call(2))
    assert is_covered(attempt, call(3, shape=Shape.AGENT_INBOX))
    granting.revoke(person=people.otto, grant_id=Grant.objects.get().pk)
    screened = proposals.screen(attempt, wire.Screen(rows.begin("pay-2", amount=2), False))
    made = wire.Proposed(id="p", key="pay-3", namespace="", tool="transfer", args={"amount": 3})
    invoked = guard.begin(attempt, rows.begin("own", amount=3, proposal=made))
    assert (screened, invoked) == (verdicts.Held("", "pay-2"), verdicts.Held("", "own"))


def test_a_grant_goes_only_with_an_approval(people):
    [review] = asked(people, call(1))
    body = {"type": "edit", "args": {"amount": 2}, "grant": {}}
    with pytest.raises(Invalid, match="only with an approval"):
        deciding.decide(person=people.rosa, review_id=review.pk, body=body)


def test_revoking_takes_a_role_and_is_recorded_once(people):
    attempt = granted(people)
    grant_id = Grant.objects.get().pk
    for stranger in (people.aldo, people.quinn):
        with pytest.raises(Forbidden):
            granting.revoke(person=stranger, grant_id=grant_id)
    for person in (people.remy, people.otto):
        assert granting.revoke(person=person, grant_id=grant_id).revoked_by == "remy"
    assert AuditEntry.objects.filter(action="grant.revoked").count() == 1
    assert (is_covered(attempt, call(2)), list(grant_list.list_grants(people.quinn))) == (False, [])
