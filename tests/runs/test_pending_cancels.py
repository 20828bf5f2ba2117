"""A cancel of many runs holds for all of them at once, and is worked through afterwards."""

from collections import Counter

import psycopg
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from interlock.accounts.people import create_token
from interlock.governance.calls import guard
from interlock.governance.reviews.deciding import decide
from interlock.models import AuditEntry, Run, Token
from interlock.models.workers import PendingCancel
from interlock.protocol.endings import Succeeded
from interlock.protocol.errors import Conflict
from interlock.protocol.verdicts import Halt
from interlock.runs import attempts, lifecycle, pending_cancels, stops
from tests.support import rows
from tests.support.console import eventually, kill


@pytest.fixture
def deferred(monkeypatch):
    """The request itself gets to none of its runs, as with all but the first few of hundreds."""
    monkeypatch.setattr(pending_cancels, "AT_ONCE", 0)


@pytest.fixture(params=["stop", "stop and release", "selection"])
def cancel_all(request, people):
    def cancel():
        if request.param == "selection":
            ids = list(Run.objects.values_list("pk", flat=True))
            lifecycle.cancel_each(person=people.otto, run_ids=ids, reason="Enough")
        else:
            stops.engage(person=people.otto, agent="", reason="Enough")
        if request.param == "stop and release":
            stops.release(person=people.otto, agent="")

    return cancel


def statuses():
    return Counter(Run.objects.values_list("status", flat=True))


def test_a_run_that_has_not_been_reached_does_nothing_more(people, deferred, cancel_all):
    calling, ending = rows.running(people.otto), rows.running(people.otto)
    [card], queued = rows.waiting(people.otto), rows.queued(people.otto)
    cancel_all()
    assert statuses() == {"running": 2, "waiting": 1, "queued": 1}

    assert isinstance(guard.begin(calling, rows.begin()), Halt)
    assert not calling.run.effects.exists()
    assert not attempts.end(ending, Succeeded({}), stop_confirmed=False, executor_alive=True)
    assert rows.claim(queued) is None
    with pytest.raises(Conflict, match="withdrawn"):
        decide(person=people.rosa, review_id=card.pk, body={"type": "approve"})

    stops.enforce()
    assert statuses() == {"cancelling": 2, "cancelled": 2}
    asked = AuditEntry.objects.filter(action="run.cancel_requested")
    assert [(e.actor, "Enough" in e.detail["reason"]) for e in asked] == [("otto", True)] * 4
    assert not PendingCancel.objects.exists()


def test_the_request_costs_the_same_however_many_runs_there_are(people, cancel_all):
    def queries(count):
        for _ in range(count):
            rows.queued(people.otto)
        with CaptureQueriesContext(connection) as made:
            cancel_all()
        assert statuses()["queued"] == count - pending_cancels.AT_ONCE
        stops.release(person=people.otto, agent="")
        stops.enforce()
        return len(made)

    assert queries(12) == queries(50)


def test_running_runs_come_first(people):
    for _ in range(30):
        rows.queued(people.otto)
    for _ in range(3):
        rows.running(people.otto)
    stops.engage(person=people.otto, agent="billing")
    assert statuses() == {"cancelling": 3, "cancelled": 7, "queued": 23}


def test_a_later_cancel_names_the_way_that_its_request_came(client, people, deferred):
    run, headers = rows.queued(people.otto), {"x-api-key": create_token("otto")}
    body = {"run_ids": [str(run.pk)], "reason": "a\0b"}
    answer = client.post("/api/v1/cancels", body, "application/json", headers=headers)
    assert answer.json()["items"] == [{"id": str(run.pk), "status": 200, "detail": None}]
    stops.enforce()
    for entry in AuditEntry.objects.filter(action__startswith="run.cancel"):
        assert (entry.actor, entry.detail["via"]) == ("otto", "api")
        assert entry.detail["token_id"] == str(Token.objects.get().pk)
    assert rows.status(run) == "cancelled"


def test_a_run_whose_cancel_raises_holds_up_no_other(people, deferred, monkeypatch):
    bad, *_ = sorted((rows.queued(people.otto) for _ in range(4)), key=lambda run: run.pk)
    finish = lifecycle.finish_cancel
    monkeypatch.setattr(
        lifecycle, "finish_cancel", lambda run, **how: 1 / (run != bad) and finish(run, **how)
    )
    stops.engage(person=people.otto, agent="")
    stops.enforce()
    assert statuses() == {"cancelled": 3, "queued": 1}
    assert PendingCancel.objects.get().run_id == bad.pk


def test_pages_show_how_far_it_has_got(client, people):
    ids = [rows.queued(people.otto).pk for _ in range(25)]
    client.force_login(people.otto)
    results = client.post("/runs/bulk", {"chosen": ids, "confirmed": "yes"})
    assert "10 of 25 stopped" in results.text
    client.post("/stop", {"agent": "billing"})
    assert "Cancelling: 15 runs left" in client.get("/runs").text
    stops.enforce()
    assert "runs left" not in client.get("/runs").text


def test_a_stop_waits_for_no_locked_run_and_outlives_its_processes(consoles, bench):
    def count(status):
        return console.sql("SELECT count(*) FROM interlock_run WHERE status = %s", status)[0][0]

    with consoles.own("stopping") as console:
        first = console.start("open", bench.plan(bench.call("hold")))
        bench.pids()
        plan = bench.plan(bench.call("transfer", amount=1))
        queued = [console.start("open", plan, after=first) for _ in range(3)]
        waiting = [console.start("per_call", plan) for _ in range(12)]
        eventually(lambda: count("waiting") == len(waiting), 90)
        with psycopg.connect(console.database_url) as holder:
            holder.execute("SELECT FROM interlock_run WHERE id = %s FOR UPDATE", [queued[0].id])
            console.api("POST", "stops", json={"agent": None})
            console.api("POST", "stops/release", json={"agent": None})
            eventually(lambda: count("cancelled") >= len(waiting), 90)
            kill(console.part("web"), console.part("worker"))
            assert count("queued")
        console.wait_until_ready()
        assert {run.ending(90) for run in [first, *queued, *waiting]} == {"cancelled"}
        assert {run.actions().count("run.cancel_requested") for run in queued + waiting} == {1}
        assert bench.read() == ["held"]
