"""What a worker's lanes retry, what they never wait for, and whose run comes next."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import Error, connection, transaction

from interlock.database import prepared
from interlock.models import Attempt, Run
from interlock.protocol.endings import Paused
from interlock.runs import attempts, capacity, dispatch
from interlock.runtime.worker import database, writes
from interlock.runtime.worker.database import Cancelled, Lane
from tests.support import rows
from tests.support.console import eventually


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr(database, "_RETRY_SECONDS", 0)


def failing(statement, tries):
    def action():
        tries.append(statement)
        with connection.cursor() as cursor:
            cursor.execute(statement)

    return action


def raising(condition):
    return f"DO $$ BEGIN RAISE {condition}; END $$"


def test_the_lanes_together_fit_the_pool():
    pool = settings.DATABASES["default"]["OPTIONS"]["pool"]
    assert sum(lane.width for lane in database.LANES) <= pool["max_size"]


@pytest.mark.parametrize(
    ("statement", "count"),
    [
        ("SET LOCAL statement_timeout = 1; SELECT pg_sleep(5)", 3),
        (raising("idle_in_transaction_session_timeout"), 3),
        (raising("disk_full"), 3),
        (raising("deadlock_detected"), 10),
        (raising("program_limit_exceeded"), 1),
        ("SELECT pg_terminate_backend(pg_backend_pid())", 5),
    ],
)
def test_what_fails_while_postgres_is_there_is_not_tried_for_ever(committed, statement, count):
    tries = []
    with pytest.raises(Error):
        Lane(1).run(failing(statement, tries))
    assert len(tries) == count


def test_an_outage_is_waited_out_until_a_cancel(committed, monkeypatch):
    cancelled, tries, looks = threading.Event(), [], []

    def stays_away():
        looks.append(1)
        if len(looks) == 50:
            cancelled.set()
        return False

    monkeypatch.setattr(database, "postgres_answers", stays_away)
    with pytest.raises(Cancelled):
        Lane(1).run_unless(cancelled, failing(raising("admin_shutdown"), tries))
    assert (len(tries), len(looks)) == (1, 50)


def test_large_writes_hold_up_neither_a_small_one_nor_a_cancel():
    cancelled, began, may_end = threading.Event(), threading.Event(), threading.Event()

    def slow():
        began.set()
        may_end.wait(60)

    with ThreadPoolExecutor(3) as threads:
        try:
            large = [
                threads.submit(writes.write, database.STEPS, 10**8, cancelled, slow)
                for _ in range(3)
            ]
            assert began.wait(30)
            assert writes.write(database.STEPS, 100, cancelled, lambda: "written") == "written"
            cancelled.set()
            assert {type(each.exception(30)) for each in large} == {Cancelled}
        finally:
            may_end.set()


def test_a_locked_attempt_costs_no_other_its_lease(committed):
    busy, other = rows.running(committed.otto), rows.running(committed.otto)

    def renew():
        return database.HEARTBEAT.run(attempts.renew, [busy.pk, other.pk])

    with ThreadPoolExecutor(1) as thread, transaction.atomic():
        Attempt.objects.filter(pk=busy.pk).update(typing="a long write")
        leases = thread.submit(renew).result(30)
    assert leases == {busy.pk: ("running", False), other.pk: ("running", True)}


def test_a_free_slot_goes_to_the_agent_with_the_fewest_runs_going(people):
    rows.running(people.otto)
    older, newer = rows.queued(people.otto), rows.queued(people.otto)
    Run.objects.filter(pk=newer.pk).update(agent="mail")
    billing, mail = capacity.Room("billing", 5, None), capacity.Room("mail", 5, None)

    def chosen(billing, most):
        found = capacity.next_runs([billing, mail], most, timedelta())
        return [run_id for run_id, _ in found]

    assert (chosen(billing, 1), chosen(billing, 5)) == ([newer.pk], [newer.pk, older.pk])
    assert chosen(billing._replace(max_runs=1), 5) == [newer.pk]


def test_two_workers_cannot_both_take_an_agents_last_place(committed):
    first, second = rows.queued(committed.otto), rows.queued(committed.otto)

    def claim(run):
        return capacity.claim(run.pk, "billing", 1, worker="w:1", catalogue=rows.catalogue())

    with ThreadPoolExecutor(1) as thread:
        with transaction.atomic():
            attempt, _ = claim(first)
            other = thread.submit(database.RUNS.run, claim, second)
            eventually(lambda: prepared.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert other.result(30) is None
    rows.end(attempt, Paused([rows.call()]))
    assert claim(second)


def test_sending_for_a_run_outside_a_lane_takes_no_connection(committed):
    def has_connection_after_sending():
        dispatch.send(uuid.uuid4(), "billing")
        return connection.connection is not None

    with ThreadPoolExecutor(1) as thread:
        assert not thread.submit(has_connection_after_sending).result()
