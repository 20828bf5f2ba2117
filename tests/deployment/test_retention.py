import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from interlock.conf import variables
from interlock.governance.calls import guard, journal
from interlock.models import AuditEntry, Run, Thread
from interlock.protocol.endings import Succeeded
from interlock.protocol.errors import Conflict
from interlock.protocol.states import EffectStatus, Owner
from interlock.protocol.wire import Finish
from interlock.runs import retention, undoing
from interlock.runtime.langgraph.persistence import tables
from tests.support import rows


@pytest.fixture(scope="module", autouse=True)
def checkpoint_tables(django_db_setup):
    tables.create_tables(variables.private_database_url(connection.settings_dict["NAME"]))


def age():
    long_ago = timezone.now() - timedelta(days=40)
    Thread.objects.update(created_at=long_ago)
    Run.objects.update(status_at=long_ago)


def done(person, status=EffectStatus.SUCCEEDED):
    attempt = rows.running(person)
    effect_id = guard.begin(attempt, rows.begin()).effect_id
    journal.finish(attempt, Finish(effect_id=effect_id, status=status, result=("null", b"")))
    return rows.end(attempt, Succeeded({"said": "Paid"}))


def prune():
    return retention.prune_batch(30, owner=Owner.POLICY)


def test_only_an_idle_thread_with_nothing_open_is_pruned_and_only_once(people):
    idle, revisited = done(people.otto), done(people.otto)
    done(people.otto, EffectStatus.UNKNOWN)
    done(people.otto, EffectStatus.UNKNOWN).reviews.all().delete()
    rows.queued(people.otto, done(people.otto).thread_id)
    rows.running(people.otto)
    rows.waiting(people.otto)
    age()
    rows.end(rows.running(people.otto, revisited.thread_id), Succeeded({}))
    assert (prune(), prune()) == (1, 0)
    assert Thread.objects.exclude(pruned_at=None).get().pk == idle.thread_id


def test_a_pruned_thread_refuses_work_and_its_pages_still_open(people, client):
    run = done(people.otto)
    age()
    prune()
    with pytest.raises(Conflict, match="was pruned"):
        rows.queued(people.otto, run.thread_id)
    with pytest.raises(Conflict, match="was pruned"):
        undoing.compensate(person=people.otto, effect_id=run.effects.get().pk)
    client.force_login(people.ana)
    page = client.get(f"/runs/{run.pk}").text
    assert "This thread was pruned" in page
    confirming = client.get(f"/effects/{run.effects.get().pk}/compensate").text
    assert "can no longer be compensated" in confirming
    assert "Pay the invoice" not in page
    entries = [f"/audit/{entry.seq}" for entry in AuditEntry.objects.filter(run_id=run.pk)]
    assert {
        client.get(path).status_code for path in ("/runs", "/decisions", "/audit", *entries)
    } == {200}


def test_a_run_that_is_starting_keeps_its_thread_from_being_pruned(committed):
    started, pruned = threading.Event(), threading.Event()

    def start():
        with transaction.atomic():
            rows.queued(committed.otto, thread_id)
            started.set()
            assert pruned.wait(30)
        connection.close()

    thread_id = done(committed.otto).thread_id
    age()
    with ThreadPoolExecutor() as threads:
        starting = threads.submit(start)
        assert started.wait(30)
        count = prune()
        pruned.set()
        starting.result()
    assert (count, retention.prune(thread_id, 30, owner=Owner.POLICY)) == (0, False)
