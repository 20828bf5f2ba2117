import pytest
from django.db import DatabaseError, transaction

from interlock.governance.outside import deadlines
from interlock.models import AuditEntry, Effect, Review, Run, Thread
from interlock.protocol import origins
from interlock.protocol.errors import Forbidden, Outdated
from interlock.protocol.states import Owner
from interlock.runs import lifecycle, outside_runs, pending_cancels, retention, stops
from tests.support import rows, store_tables
from tests.support.outside import Caller, let_pass, rule


@pytest.fixture
def shop(people):
    return Caller(people)


def cancel(people, answer):
    return lifecycle.cancel_run(person=people.otto, run_id=answer.run_id)


def release(person, **more):
    return outside_runs.release(person=person, thread_id=Thread.objects.get().pk, **more)


def state():
    return Run.objects.values_list("status", "stop_confirmed").get()


def test_a_cancel_refuses_every_call_until_the_thread_is_released(shop, people):
    approved, pending = shop.ask(1, "one"), shop.ask(2, "two")
    shop.decide(approved)
    cancel(people, approved)
    calls = [(1, "one"), (2, "two"), (3, "three"), (3, "three")]
    assert {shop.ask(*call).verdict for call in calls} == {"refused"}
    assert Review.objects.get(pk=pending.review_id).status == "withdrawn"
    assert AuditEntry.objects.get(action="call.refused").detail["args"] == {"amount": 3}
    assert state() == ("cancelled", None)
    with pytest.raises(Forbidden):
        release(people.rosa)
    release(people.otto)
    assert {shop.ask(*call).verdict for call in calls} == {"refused"}
    fresh = shop.ask(1, "four")
    assert (fresh.verdict, fresh.run_id != approved.run_id) == ("pending", True)


def test_a_cancel_leaves_the_services_other_threads_alone(shop, people):
    cancel(people, shop.ask())
    assert shop.ask(thread="order 2").verdict == "pending"


def test_a_cancel_of_many_blocks_their_threads(shop, people):
    with origins.through(origins.Via.WEB):
        lifecycle.cancel_each(person=people.otto, run_ids=[shop.ask().run_id], reason="")
    assert shop.ask(call_id="two").verdict == "refused"


def test_a_call_that_carries_out_a_pending_cancel_finds_its_thread_blocked(shop):
    with origins.through(origins.Via.WEB):
        pending_cancels.note([shop.ask().run_id], actor="otto", reason="")
    assert (shop.ask(call_id="two").verdict, state()) == ("refused", ("cancelled", None))


def test_a_release_is_for_the_block_that_was_shown(shop, people):
    cancel(people, shop.ask())
    shown = Thread.objects.get().blocked_at
    release(people.otto, shown=shown)
    cancel(people, shop.ask(call_id="two"))
    with pytest.raises(Outdated):
        release(people.otto, shown=shown)


def test_a_call_in_its_callers_hands_is_not_claimed_to_be_stopped(shop, people):
    granted = shop.started()
    cancel(people, granted)
    assert state() == ("cancelled", False)
    assert "not executed" not in shop.ask().message
    assert shop.report(granted, result="receipt") == "succeeded"
    release(people.otto)
    assert (state(), shop.ask().result) == (("cancelled", False), "receipt")


@pytest.mark.parametrize("is_stopped", [True, False])
def test_a_cancel_waits_for_the_gateways_call(shop, people, is_stopped):
    granted = shop.started(70, None, server="bank")
    cancel(people, granted)
    assert state() == ("cancelling", None)
    shop.report(granted, "unknown", is_stopped=is_stopped)
    assert state() == ("cancelled", is_stopped)
    assert Review.objects.get(status="pending").kind == "unknown_outcome"


def test_the_stop_switch_holds_until_it_is_released(shop, people):
    shop.set_policy(rule("allow"))
    shop.report(shop.ask(1, "one"))
    stops.engage(person=people.otto, agent="shop")
    assert shop.ask(2, "two").verdict == shop.ask(thread="new").verdict == "refused"
    stops.enforce()
    assert set(Run.objects.values_list("status", flat=True)) == {"cancelled"}
    stops.release(person=people.otto, agent="shop")
    assert shop.ask(3, "three").verdict == shop.ask(3, "three", thread="new").verdict == "proceed"


def test_a_run_ends_after_an_idle_hour_and_the_next_call_opens_another(shop):
    first = shop.started()
    shop.report(first, result="receipt")
    for minutes, status in (59, "running"), (2, "succeeded"):
        let_pass(minutes=minutes)
        deadlines.enforce()
        assert state() == (status, None)
    assert (shop.ask().result, Run.objects.count()) == ("receipt", 1)
    second = shop.ask(call_id="two")
    assert Review.objects.get(pk=second.review_id).repeat_of is not None
    assert (Run.objects.count(), Thread.objects.count()) == (2, 1)


def test_a_run_with_something_open_is_not_idle(shop):
    shop.set_policy('[tools.pay]\ntimeout = "5h"\n[agents.shop]\ncollect_within = "5h"')
    shop.ask(thread="pending")
    shop.decide(shop.ask(thread="approved"))
    shop.started(thread="in flight")
    let_pass(hours=2)
    deadlines.enforce()
    assert sorted(Run.objects.values_list("status", flat=True)) == ["running", "running", "waiting"]


def test_a_pruned_threads_name_may_be_used_again_but_not_its_call_ids(shop):
    store_tables.create()
    shop.set_policy(rule("allow"))
    shop.report(shop.ask())
    let_pass(hours=2)
    deadlines.enforce()
    retention.forget_conversation(Thread.objects.get().pk)
    assert (shop.ask().verdict, shop.ask(call_id="two").verdict) == ("refused", "proceed")


@pytest.mark.parametrize("status", ["succeeded", "failed"])
def test_a_call_id_that_is_replayed_after_pruning_is_told_whether_it_succeeded(shop, status):
    store_tables.create()
    shop.set_policy(rule("allow"))
    shop.report(shop.ask(), status)
    let_pass(hours=2)
    deadlines.enforce()
    assert retention.prune(Thread.objects.get().pk, -1, owner=Owner.POLICY)
    for answer in shop.ask(), shop.ask(amount=7):
        assert (answer.verdict, "succeeded" in answer.message) == ("refused", status == "succeeded")
    assert Effect.objects.count() == 1


def test_a_hosted_run_may_not_skip_the_queue(people):
    [card] = rows.waiting(people.otto)
    with pytest.raises(DatabaseError, match="may not move a run"), transaction.atomic():
        Run.objects.filter(pk=card.run_id).update(status="running", status_owner="human")
