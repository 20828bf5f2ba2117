import json

import pytest
from django.db.models import F

from interlock.governance.outside import closing, deadlines
from interlock.governance.reviews import expiry
from interlock.governance.reviews.deciding import decide
from interlock.models import AuditEntry, Effect, Grant, OutsideCall, Review, Run
from interlock.protocol.errors import Conflict, Invalid, TooMany
from tests.support.outside import IRREVERSIBLE, Caller, let_pass, rule

AT_BANK = {"call_id": None, "server": "bank", "definition": "first"}


def actions(answer):
    entries = AuditEntry.objects.filter(run_id=answer.run_id).order_by("seq")
    return list(entries.values_list("action", flat=True))


def test_a_call_without_a_rule_is_reviewed_and_all_of_it_is_on_the_record(shop):
    asked = shop.ask()
    assert (asked.verdict, shop.ask()) == ("pending", asked)
    shop.decide(asked)
    granted = shop.ask()
    assert (granted.verdict, granted.args, granted.id) == ("proceed", {"amount": 70}, asked.id)
    assert shop.ask().verdict == "in_flight"
    shop.report(granted, result={"receipt": 1})
    assert (shop.ask().verdict, shop.ask().result) == ("already_executed", {"receipt": 1})
    assert actions(asked) == [
        *("run.created", "call.asked", "policy.held", "review.opened", "run.waiting"),
        *("review.voted", "review.decided", "run.running", "effect.started", "effect.succeeded"),
    ]
    assert AuditEntry.objects.get(action="call.asked").actor == "shop"


@pytest.mark.parametrize(
    ("policy", "verdict"),
    [
        ('[tools.pay]\neffect = "read_only"', "proceed"),
        ('[tools.pay]\neffect = "idempotent"', "pending"),
        ('[tools.pay]\neffect = "read_only"\n' + rule("review"), "pending"),
        (rule("allow"), "proceed"),
        (rule("allow", 'when = "args.amount < 10"'), "pending"),
        (rule("allow", 'agent = "other"'), "pending"),
        (rule("allow", 'when = "args.missing < 10"'), "pending"),
        (rule("deny", "when = \"requester.name == 'shop'\""), "refused"),
    ],
)
def test_the_policy_decides_first(shop, policy, verdict):
    shop.set_policy(policy)
    assert shop.ask().verdict == verdict


def test_a_read_only_hint_yields_to_the_policy(shop):
    assert shop.ask(1, is_read_only=True, **AT_BANK).verdict == "proceed"
    shop.set_policy(IRREVERSIBLE)
    assert shop.ask(2, is_read_only=True, **AT_BANK).verdict == "pending"


def test_an_edit_is_what_runs_even_where_no_rule_matches_it(shop):
    shop.set_policy(rule("review", 'when = "args.amount > 50"'))
    shop.decide(shop.ask(70), "edit", args={"amount": 7})
    assert shop.ask(70).args == Effect.objects.get().args == {"amount": 7}


def test_a_quorum_holds(shop, people):
    shop.set_policy(rule("review", "approvals = 2"))
    asked = shop.ask()
    shop.decide(asked)
    assert shop.ask().verdict == "pending"
    decide(person=people.remy, review_id=asked.review_id, body={"type": "approve"})
    assert shop.ask().verdict == "proceed"


def test_a_limit_counts_across_threads(shop):
    shop.set_policy(rule("allow", 'limit = { sum = "args.amount", at_most = 100, per = "1h" }'))
    assert [shop.ask(60, thread=name).verdict for name in "ab"] == ["proceed", "pending"]


def test_an_approval_is_bound_to_its_service_thread_tool_and_arguments(shop, people):
    shop.decide(shop.ask())
    assert Caller(people, "other").ask().verdict == "pending"
    assert shop.ask(thread="order 2").verdict == shop.ask(call_id="two").verdict == "pending"
    for change in {"amount": 71}, {"tool": "refund"}:
        with pytest.raises(Invalid, match="call_id"):
            shop.ask(**change)
    assert shop.ask().verdict == "proceed"


def test_a_reviewers_answer_stands_in_for_the_result(shop):
    shop.decide(shop.ask(), "respond", message="It is paid already.")
    for _ in range(2):
        assert (shop.ask().verdict, shop.ask().message) == ("answered", "It is paid already.")


def test_a_rejection_is_remembered_and_insisting_blocks_the_thread(shop):
    shop.decide(shop.ask(), "reject", message="not today")
    for call_id in "one", "two", "two", "three":
        assert "not today" in shop.ask(call_id=call_id).message
    assert "3 more times" in shop.ask(call_id="four").message
    assert (Run.objects.get().status, Review.objects.count()) == ("failed", 1)
    assert shop.ask(1, "five").verdict == "refused"


@pytest.mark.parametrize("amount", [70, 70.0])
def test_an_irreversible_call_is_not_repeated_under_another_id(shop, amount):
    shop.set_policy(IRREVERSIBLE, rule("allow"))
    first = shop.ask()
    assert shop.ask(amount, "two").verdict == "in_flight"
    shop.report(first, result="receipt")
    for _ in range(2):
        again = shop.ask(amount, "two")
        assert (again.verdict, again.result) == ("already_executed", "receipt")
    assert (Effect.objects.count(), actions(first).count("call.refused")) == (1, 1)
    with pytest.raises(Conflict, match="never told to proceed"):
        shop.report(again)


@pytest.mark.parametrize("is_swept", [True, False])
def test_an_approval_lapses_if_nobody_collects_it(shop, is_swept):
    shop.set_policy('[agents.shop]\ncollect_within = "5m"')
    early, late = shop.ask(1, "one"), shop.ask(2, "two")
    let_pass(hours=2)
    shop.decide(early), shop.decide(late)
    let_pass(minutes=4)
    deadlines.enforce()
    assert shop.ask(1, "one").verdict == "proceed"
    let_pass(minutes=2)
    if is_swept:
        deadlines.enforce()
        assert "call.lapsed" in actions(late)
    assert "lapsed" in shop.ask(2, "two").message
    assert (actions(late).count("call.lapsed"), Effect.objects.count()) == (1, 1)


def test_a_review_expires_under_its_rule(shop):
    shop.set_policy(rule("review", 'expires_after = "1m"'))
    shop.ask()
    let_pass(minutes=2)
    expiry.enforce()
    assert (Run.objects.get().status, shop.ask().verdict) == ("running", "refused")


def test_a_service_may_have_only_so_many_calls_waiting(shop):
    shop.set_policy("[agents.shop]\nmax_pending = 2")
    first, _ = shop.ask(thread="a"), shop.ask(thread="b")
    with pytest.raises(TooMany, match="2 calls"):
        shop.ask(thread="c")
    assert (Run.objects.count(), shop.ask(thread="a").verdict) == (2, "pending")
    shop.decide(first)
    assert shop.ask(thread="c").verdict == "pending"


def test_a_masked_value_reaches_only_the_caller(shop):
    shop.set_policy('[tools.pay]\nmask = ["card"]')
    card = "4242424242424242"
    shop.ask(1, "earlier", context=f"Their card is {card}")
    call = {"args": {"card": card}, "context": {"said": f"Use {card}"}, "description": card}
    granted = shop.started(**call)
    assert granted.args == {"card": card}
    shop.report(granted, "failed", error=f"{card} was declined")
    for model in AuditEntry, Effect, OutsideCall, Review, Run:
        assert card not in json.dumps(list(model.objects.values()), default=str), model
    with pytest.raises(Invalid, match="args"):
        shop.ask(call_id="two", args=Effect.objects.get().args)


def test_a_masked_value_is_hidden_in_schemas_and_in_a_title_that_cuts_it(shop):
    shop.set_policy('[tools.pay]\nmask = ["card"]')
    card = "4242424242424242"
    schema = {"properties": {"card": {"const": card}, "amount": {"type": "integer"}}}
    call = {"schema": schema, "thread": f"{'x' * 145} {card}"}
    shop.ask(1, "earlier", **call)
    call["args"] = {"card": card, "amount": 70}
    asked = shop.ask(**call)
    for model in Review, Run:
        assert card[:10] not in json.dumps(list(model.objects.values()), default=str), model
    shop.decide(asked, "edit", args={"amount": 7})
    assert shop.ask(**call).args == {"card": card, "amount": 7}


@pytest.mark.parametrize(
    ("status", "verdict"), [("succeeded", "already_executed"), ("unknown", "unknown")]
)
@pytest.mark.parametrize("again", [None, {"properties": {"currency": {"default": "USD"}}}])
def test_a_repeat_is_known_under_any_schema(shop, status, verdict, again):
    shop.set_policy(IRREVERSIBLE, rule("allow"))
    shop.report(shop.ask(schema={"properties": {"currency": {"default": "EUR"}}}), status)
    assert shop.ask(call_id="two", schema=again).verdict == verdict


@pytest.mark.parametrize(("type", "verdict"), [("reject", "refused"), ("respond", "answered")])
def test_a_caller_that_comes_back_after_its_run_has_ended_hears_the_reviewer(shop, type, verdict):
    shop.decide(shop.ask(), type, message="It was paid by hand.")
    let_pass(hours=2)
    deadlines.enforce()
    answer = shop.ask()
    assert (Run.objects.get().status, answer.verdict) == ("succeeded", verdict)
    assert "It was paid by hand." in answer.message


DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "sum"},
        DRAFT_7 | {"$defs": 5},
        DRAFT_7 | {"properties": {"amount": {"prefixItems": 5}}},
        {"$defs": {"n": {"properties": {"n": {"$ref": "#/$defs/n", "default": {}}}}}}
        | {"$ref": "#/$defs/n"},
    ],
)
def test_a_schema_that_cannot_be_read_is_refused(shop, schema):
    with pytest.raises(Invalid, match="schema"):
        shop.ask(schema=schema)
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#"},
        {"properties": {"to": {"pattern": r"\p{L}"}}},
        {"properties": {"to": {"pattern": "a{99999999999}"}}},
        {"$schema": "http://json-schema.org/draft-04/schema#", "patternProperties": {r"\p{L}": {}}},
    ],
)
def test_a_schema_that_cannot_check_an_edit_leaves_the_other_decisions(shop, schema):
    with pytest.raises(Invalid, match="cannot be checked"):
        shop.decide(shop.ask(schema=schema), "edit", args={"amount": 7})
    assert shop.started(schema=schema).args == {"amount": 70}


def granting(shop, asked):
    shop.decide(asked, grant={"pinned": []})


def test_a_grant_covers_later_calls_until_it_is_revoked(shop):
    first, beside = shop.ask(1, "one"), shop.ask(2, "two")
    granting(shop, first)
    assert Review.objects.get(pk=beside.review_id).grant is not None
    assert shop.ask(3, "three").verdict == "proceed"
    Grant.objects.update(revoked_by="rosa")
    assert [shop.ask(2, "two").verdict, shop.ask(4, "four").verdict] == ["pending"] * 2


@pytest.mark.parametrize("change", [{"definition": "second"}, {"server": "other"}])
def test_a_grant_covers_only_the_tool_as_it_was_defined(shop, change):
    granting(shop, shop.ask(1, **AT_BANK))
    assert shop.ask(2, **AT_BANK).verdict == "proceed"
    assert shop.ask(3, **AT_BANK | change).verdict == "pending"


@pytest.mark.parametrize("is_approved", [True, False])
def test_a_changed_definition_is_asked_about_again(shop, is_approved):
    first = shop.ask(**AT_BANK)
    if is_approved:
        shop.decide(first)
    second = shop.ask(**AT_BANK | {"definition": "second"})
    pending = Review.objects.get(status="pending")
    assert (second.review_id, pending.outside_call.is_redefined) == (pending.pk, True)
    assert second.review_id != first.review_id
    assert not Effect.objects.exists()


def test_a_card_says_that_its_tool_has_changed_since_the_last_approval(shop):
    shop.started(1, **AT_BANK)
    same, changed = shop.ask(2, **AT_BANK), shop.ask(3, **AT_BANK | {"definition": "second"})
    flags = dict(OutsideCall.objects.values_list("pk", "is_redefined"))
    assert (flags[same.id], flags[changed.id]) == (False, True)


def test_at_the_gateway_a_call_is_found_by_its_arguments_until_it_is_delivered(shop):
    granted = shop.started(**AT_BANK)
    shop.report(granted, result="receipt")
    assert shop.ask(**AT_BANK).result == "receipt"
    closing.delivered(granted.id)
    assert shop.ask(**AT_BANK).verdict == "pending"


@pytest.mark.parametrize("is_approved", [True, False])
def test_a_withdrawn_call_never_runs(shop, is_approved):
    asked = shop.ask(**AT_BANK)
    if is_approved:
        shop.decide(asked)
    closing.withdraw(asked.id, "Its caller has cancelled it.")
    assert Run.objects.get().status == "running"
    again = shop.ask(**AT_BANK)
    assert (again.verdict, again.id != asked.id) == ("pending", True)


def test_a_spent_budget_fails_the_run_and_blocks_its_thread(shop):
    shop.set_policy("[agents.shop.budgets]\ntool_calls = 1\n", rule("allow"))
    first = shop.ask(1, "one")
    assert "tool_calls budget" in shop.ask(2, "two").message
    assert (shop.ask(3, "three").verdict, Run.objects.get().status) == ("refused", "failed")
    assert shop.report(first) == "succeeded"


def test_only_time_in_calls_is_active_time(shop):
    shop.set_policy('[budgets]\nactive_time = "10m"\n', rule("allow"))
    shop.report(shop.ask(1, "one"))
    Run.objects.update(created_at=F("created_at") - deadlines.IDLE)
    let_pass(minutes=30)
    slow = shop.ask(2, "two")
    let_pass(minutes=11)
    shop.report(slow)
    assert "active_time budget" in shop.ask(3, "three").message


@pytest.mark.parametrize(
    "bad",
    [
        {"tool": ""},
        {"tool": "pay "},
        {"tool": "pay\nnow"},
        {"thread": " "},
        {"thread": "x" * 201},
        {"call_id": "a\x00"},
        {"schema": {"type": "money"}},
        {"schema": {"$schema": []}},
    ],
)
def test_a_bad_call_is_refused_by_name_and_leaves_nothing(shop, bad):
    with pytest.raises(Invalid) as refusal:
        shop.ask(**bad)
    assert (refusal.value.fields.keys(), Run.objects.count()) == (bad.keys(), 0)


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"$ref": "#/$defs/a", "$defs": {"a": True}},
        {"$ref": "#/$defs/a", "$defs": {"a": {"anyOf": [{"$ref": "#/$defs/a"}]}}},
        {"$ref": "#/$defs/missing"},
        {"properties": {"amount": True}},
        {"properties": {"amount": {"type": ["string", "null"]}}},
    ],
)
def test_an_odd_schema_still_gets_its_card(shop, schema):
    assert shop.started(schema=schema).args == {"amount": 70}


def test_the_trail_keeps_a_callers_context(shop):
    shop.ask(context="the rent is due")
    assert AuditEntry.objects.get(action="call.asked").detail["context"] == "the rent is due"
