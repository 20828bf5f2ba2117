"""One row that raises holds up no other, in any sweep."""

from datetime import timedelta

import psycopg
import pytest
from django.db import OperationalError, connection
from django.db.models.functions import Now

from interlock.conf import variables
from interlock.database import failures, sweeps
from interlock.governance.calls import refusals
from interlock.governance.reviews import expiry
from interlock.models import Attempt, Review, Run, Thread
from interlock.protocol.endings import Paused, Succeeded
from interlock.protocol.states import Owner
from interlock.runs import attempts, retention
from interlock.runtime.langgraph.persistence import tables
from tests.support import rows


def spoil(run):
    """Postgres refuses every change to this run, until the test's transaction is rolled back."""
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        cursor.execute(f"ALTER TABLE interlock_run ADD CHECK (id <> '{run.pk}') NOT VALID")


def test_a_lease_that_cannot_be_recovered_holds_up_no_other(people, caplog):
    runs = [rows.running(people.otto).run for _ in range(3)]
    Attempt.objects.update(lease_expires_at=Now())
    spoil(runs[0])
    attempts.recover_lapsed()
    assert list(map(rows.status, runs)) == ["running", "queued", "queued"]
    assert "Recovering attempt" in caplog.text


def test_a_review_that_cannot_expire_holds_up_no_other(people):
    rows.set_rule('then = "review"\nexpires_after = "1h"')
    runs = [rows.queued(people.otto) for _ in range(3)]
    for run in runs:
        attempt, _ = rows.claim(run)
        refusals.answer(attempt, [rows.call()])
        rows.end(attempt, Paused([rows.call()]))
    Review.objects.update(expires_at=Now())
    spoil(runs[0])
    expiry.enforce()
    assert list(map(rows.status, runs)) == ["waiting", "queued", "queued"]


def test_threads_that_cannot_be_pruned_do_not_fill_the_batch(people, monkeypatch):
    tables.create_tables(variables.private_database_url(connection.settings_dict["NAME"]))
    monkeypatch.setattr(retention, "_BATCH", 1)
    monkeypatch.setattr(sweeps, "_FIRST_REST_SECONDS", 60)
    monkeypatch.setattr(retention, "sweep", sweeps.Sweep("Pruning thread"))
    bad, good = [rows.end(rows.running(people.otto), Succeeded({})) for _ in range(2)]
    for run, days in (bad, 50), (good, 40):
        Thread.objects.filter(pk=run.thread_id).update(created_at=Now() - timedelta(days=days))
    Run.objects.update(status_at=Now() - timedelta(days=40))
    spoil(bad)
    assert [retention.prune_batch(30, owner=Owner.POLICY) for _ in range(2)] == [0, 1]
    assert retention.sweep.failed() == [bad.thread_id]


def test_a_row_that_breaks_its_own_connection_is_no_outage(committed):
    sweep = sweeps.Sweep("Trying row")
    with sweep.row(1), connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    assert sweep.failed() == [1]


@pytest.mark.parametrize(
    ("code", "is_outage"),
    [("57P01", True), ("08006", True), ("53100", False), ("57014", False), ("25P03", False)],
)
def test_a_timeout_or_a_full_disk_is_no_outage(code, is_outage):
    error = OperationalError()
    error.__cause__ = psycopg.errors.lookup(code)()
    assert failures.is_outage(error) == failures.is_outage(error.__cause__) == is_outage
