"""Pruning and erasing the thread of an agent that runs elsewhere."""

import pytest
from django.db import connection

from interlock.audit import verifying
from interlock.models import AuditEntry, Review, Run
from interlock.protocol.states import Owner
from interlock.runs import erasure, lifecycle, outside_runs, retention
from tests.support import store_tables
from tests.support.outside import Caller
from tests.support.sightings import Browser

SECRET = "ExampleLane"
THREAD = f"thread of {SECRET}"


def tables_with(text):
    """Every row of every table, in which binary columns are hexadecimal."""
    found = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(
                f'SELECT FROM "{table}" AS row WHERE row::text LIKE ANY (%s) LIMIT 1',
                [[f"%{text}%", f"%{text.encode().hex()}%"]],
            )
            found |= {table.removeprefix("interlock_")} if cursor.rowcount else set()
    return found


@pytest.fixture
def caller(people, client):
    """Its one thread is blocked, and has the secret in all that a caller can send."""
    store_tables.create()
    caller = Caller(people)
    said = {"args": {"to": SECRET}, "thread": THREAD, "context": SECRET, "description": SECRET}
    said["schema"] = {"title": SECRET}
    paid = caller.ask(**said)
    Browser(client, people).decide("rosa", Review.objects.get())
    caller.report(caller.ask(**said), result=SECRET * 1000)
    caller.decide(caller.ask(call_id="two", **said), "reject", message=SECRET)
    assert SECRET in caller.ask(call_id="two", **said).message
    failing = said | {"call_id": None, "server": "bank"}
    caller.report(caller.started(**failing), "failed", error=SECRET)
    lifecycle.cancel_run(person=people.otto, run_id=paid.run_id, reason=SECRET)
    caller.ask(call_id="three", **said)
    return caller


def prune(people, thread_id):
    assert retention.prune(thread_id, -1, owner=Owner.POLICY)


def erase(people, thread_id):
    erasure.erase(person=people.ana, thread_id=thread_id, reason="Asked for")


def test_erased_text_is_in_no_table_and_a_later_call_adds_none(caller, people):
    assert {"outsidecall", "thread", "run", "cardpart", "piece", "auditentry"} <= tables_with(
        SECRET
    )
    erase(people, Run.objects.get().thread_id)
    caller.ask(call_id="four", thread=THREAD, args={"to": SECRET}, context=SECRET)
    assert tables_with(SECRET) == set()
    assert verifying.verify().problem == ""


def test_pruning_takes_the_name_and_what_the_caller_said(caller, people):
    prune(people, Run.objects.get().thread_id)
    assert tables_with(THREAD) == set()
    assert tables_with(SECRET).isdisjoint({"outsidecall", "piece"})


@pytest.mark.parametrize("forget", [prune, erase])
def test_a_block_and_the_old_call_ids_outlast_it(caller, people, client, forget):
    run = Run.objects.get()
    forget(people, run.thread_id)
    assert caller.ask(call_id="four", thread=THREAD).verdict == "refused"

    client.force_login(people.ana)
    paths = [
        "/blocked",
        "/runs",
        "/decisions",
        f"/runs/{run.pk}",
        f"/threads/{run.thread_id}/erase",
    ]
    paths += [f"/?review={review.pk}" for review in Review.objects.all()]
    paths += [f"/audit/{entry.seq}" for entry in AuditEntry.objects.filter(run_id=run.pk)]
    for path in paths:
        page = client.get(path)
        assert (page.status_code, THREAD in page.text) == (200, False), path
    assert "Release thread" in client.get("/blocked").text

    outside_runs.release(person=people.otto, thread_id=run.thread_id)
    assert caller.ask(thread=THREAD, args={"to": SECRET}).verdict == "refused"
    assert caller.ask(call_id="five", thread=THREAD).verdict == "pending"
