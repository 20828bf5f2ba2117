import pytest

from interlock.governance.outside import deadlines, reporting
from interlock.models import AuditEntry, Effect, Review, Run
from interlock.protocol.errors import Conflict, NotFound
from interlock.protocol.outside import Outcome
from interlock.protocol.states import EffectStatus
from tests.support.outside import Caller, let_pass, rule


def lost(shop, **more):
    granted = shop.started(**more)
    let_pass(minutes=16)
    deadlines.enforce()
    return granted


def pending_cards():
    return list(Review.objects.filter(status="pending").values_list("kind", flat=True))


def test_a_call_is_unknown_once_its_tools_timeout_has_passed(shop):
    shop.set_policy('[tools.pay]\ntimeout = "1m"\neffect = "idempotent"')
    assert shop.started().timeout == 60
    let_pass(seconds=50)
    deadlines.enforce()
    assert shop.ask().verdict == "in_flight"
    let_pass(seconds=11)
    deadlines.enforce()
    assert [shop.ask(call_id=id).verdict for id in ("one", "two", "three")] == ["unknown"] * 3
    assert (pending_cards(), Run.objects.get().status) == (["unknown_outcome"], "waiting")


def test_a_lost_read_asks_nobody(shop):
    shop.set_policy('[tools.pay]\neffect = "read_only"')
    shop.report(shop.ask(), "unknown")
    assert (pending_cards(), shop.ask(call_id="two").verdict) == ([], "proceed")


def test_what_an_operator_confirms_answers_the_call_and_those_held_behind_it(shop):
    lost(shop)
    shop.ask(call_id="two")
    shop.settle("happened", message="Receipt 7")
    for answer in shop.ask(), shop.ask(call_id="two"):
        assert (answer.verdict, answer.result) == ("already_executed", "Receipt 7")
    assert Run.objects.get().status == "running"


def test_a_call_that_did_not_happen_needs_a_new_approval_and_keeps_its_key(shop):
    first = lost(shop)
    shop.settle("did_not_happen")
    second = shop.started()
    assert (second.idempotency_key, second.tries) == (first.idempotency_key, 2)
    with pytest.raises(Conflict, match="about try 1"):
        shop.report(first, "failed", tries=1)
    assert AuditEntry.objects.filter(action="call.report_ignored").count() == 1
    assert shop.report(second, tries=2) == "succeeded"


def test_giving_up_lets_nothing_run(shop):
    shop.report(shop.started(), "unknown", error="The line went dead.")
    shop.settle("give_up")
    assert (shop.ask().verdict, pending_cards()) == ("unknown", [])
    assert (shop.ask(call_id="two").verdict, pending_cards()) == ("unknown", ["unknown_outcome"])
    shop.settle("give_up")
    assert (shop.ask(call_id="two").verdict, pending_cards()) == ("unknown", [])


@pytest.mark.parametrize(
    ("status", "verdict"), [("succeeded", "already_executed"), ("failed", "refused")]
)
def test_a_late_report_closes_the_operators_card(shop, status, verdict):
    assert shop.report(lost(shop), status, result="receipt") == status
    assert (shop.ask().verdict, pending_cards(), Run.objects.get().status) == (
        verdict,
        [],
        "running",
    )


def test_a_late_success_keeps_a_call_from_running_again(shop):
    first = lost(shop)
    shop.settle("did_not_happen")
    assert shop.ask().verdict == "pending"
    shop.report(first, result="receipt")
    assert (shop.ask().result, pending_cards()) == ("receipt", [])


def test_a_failed_call_is_not_handed_out_again(shop):
    shop.set_policy(rule("allow"))
    shop.report(shop.ask(), "failed", error="No funds.")
    again = shop.ask()
    assert (again.verdict, "No funds." in again.message) == ("refused", True)
    assert shop.ask(call_id="two").verdict == "proceed"


@pytest.mark.parametrize(("first", "other"), [("succeeded", "failed"), ("failed", "succeeded")])
def test_a_report_may_be_repeated_but_not_contradicted(shop, first, other):
    granted = shop.started()
    assert [shop.report(granted, status) for status in (first, first, "unknown")] == [first] * 3
    with pytest.raises(Conflict, match="on record"):
        shop.report(granted, other)
    assert Effect.objects.get().status == first
    assert AuditEntry.objects.filter(action__startswith="effect.").count() == 2


def test_a_large_result_comes_back_whole(shop):
    result = {"lines": [f"line {n} \x00 é" for n in range(5_000)]}
    shop.report(shop.started(), result=result)
    assert shop.ask().result == result


def test_a_service_reports_only_on_calls_that_it_makes_itself(shop, people):
    with pytest.raises(NotFound):
        Caller(people, "other").report(shop.started())
    at_gateway = shop.started(1, None, server="bank")
    outcome = Outcome(status=EffectStatus.FAILED)
    with pytest.raises(NotFound):
        reporting.report(shop.service, at_gateway.id, outcome, is_from_caller=True)
    assert set(Effect.objects.values_list("status", flat=True)) == {"started"}
