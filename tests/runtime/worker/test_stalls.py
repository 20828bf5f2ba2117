"""Postgres refuses a write or sits on it, or a part of the worker freezes, and control goes on."""

from contextlib import contextmanager

import psutil
import psycopg
import pytest

from tests.support.console import eventually, is_running

WAITS = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'checkpoints'::regclass"


@pytest.fixture(scope="module")
def console(consoles):
    # With no timeout to end a statement, only a cancel can.
    with consoles.own("stalls", INTERLOCK_STATEMENT_SECONDS="0") as up:
        yield up


@contextmanager
def refusing(console, table, when, condition):
    """Postgres raises this error for the rows that are written `when`."""
    console.sql(f"""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE {condition}; END $$;
        CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON {table}
        FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION refuse()
    """)
    try:
        yield
    finally:
        console.sql("DROP FUNCTION refuse CASCADE")


def paying(console, bench):
    return console.start("open", bench.plan(bench.call("transfer", amount=1)))


def test_with_every_turn_stuck_cancels_go_through_and_the_worker_is_not_ready(console, bench):
    holding = console.start("open", bench.plan(bench.call("hold")))
    [executor] = bench.pids()
    with psycopg.connect(console.database_url) as blocker:
        blocker.execute("LOCK checkpoints IN SHARE MODE")
        stuck = [paying(console, bench) for _ in range(3)]
        eventually(lambda: len(console.sql(WAITS)) == 3)
        behind = paying(console, bench)
        behind.reaches("running")
        for run in holding, behind:
            run.cancel()
            assert (run.ending(), run["stop_confirmed"]) == ("cancelled", True)
        assert not is_running(executor)
        eventually(lambda: console.http.get("/readyz").json()["worker"] is False)
        assert "none of its runs' writes has got through" in console.log
    assert [run.results() for run in stuck] == [["moved 1"]] * 3
    assert [run.actions().count("run.running") for run in stuck] == [1] * 3
    console.wait_until_ready()


def test_the_stop_switch_ends_runs_whose_own_writes_are_stuck_and_a_decision_is_taken_up(
    console, bench
):
    waiting = console.start("batched", bench.plan(bench.call("transfer", amount=2)))
    waiting.card()
    with psycopg.connect(console.database_url) as blocker:
        blocker.execute("LOCK checkpoints IN SHARE MODE")
        stuck = [paying(console, bench) for _ in range(3)]
        eventually(lambda: len(console.sql(WAITS)) == 3)
        waiting.decide("approve")
        waiting.reaches("running")
        console.api("POST", "stops", "otto", json={"agent": "open"})
        try:
            assert [(run.ending(), run["stop_confirmed"]) for run in stuck] == [
                ("cancelled", True)
            ] * 3
        finally:
            console.api("POST", "stops/release", "otto", json={"agent": "open"})
    assert (waiting.results(), bench.read()) == (["moved 2"], ["moved 2"])


@pytest.mark.parametrize("condition", ["disk_full", "query_canceled"])
def test_a_result_that_cannot_be_written_fails_its_run_and_has_still_happened(
    console, bench, condition
):
    with refusing(console, "interlock_effect", "NEW.result_format <> ''", condition):
        run = paying(console, bench)
        assert run.ending() == "failed"
    assert run["error"] == f"Interlock could not record a step: {condition}"
    assert run.effects() == [("transfer", "succeeded")]
    later = console.start("open", bench.plan(), after=run)
    assert (later.results(), bench.read()) == (["This tool call succeeded."], ["moved 1"])


def test_a_run_whose_ending_is_refused_fails_and_does_not_start_again(console, bench):
    with refusing(console, "interlock_run", "NEW.status = 'succeeded'", "check_violation"):
        run = paying(console, bench)
        assert run.ending() == "failed"
    assert run["error"] == "Interlock could not record how the run ended: check_violation"
    assert run.actions().count("run.running") == 1


def test_an_ending_that_meets_a_full_disk_keeps_its_lease_until_there_is_room(console, bench):
    lease = "SELECT lease_expires_at FROM interlock_attempt WHERE run_id = %s"
    with refusing(console, "interlock_attempt", "NEW.ended_at IS NOT NULL", "disk_full"):
        run = paying(console, bench)
        eventually(lambda: f"The ending of run {run.id} could not be recorded" in console.log)
        before = console.sql(lease, run.id)
        eventually(lambda: console.sql(lease, run.id) > before)
    assert (run.results(), run.actions().count("run.running")) == (["moved 1"], 1)


def test_a_run_that_cannot_be_claimed_fails(console, bench):
    with refusing(console, "interlock_attempt", "NEW.ended_at IS NULL", "check_violation"):
        run = paying(console, bench)
        assert run.ending() == "failed"
    assert (run["error"], bench.read()) == ("Interlock could not start it: check_violation", [])


def test_a_cancel_ends_a_run_whose_warden_is_frozen(console, bench):
    run = console.start("open", bench.plan(bench.call("hold")))
    executor = psutil.Process(bench.pids()[0])
    warden = executor.parent()
    warden.suspend()
    try:
        run.cancel()
        assert (run.ending(), run["stop_confirmed"]) == ("cancelled", False)
        eventually(lambda: not is_running(executor.pid))
    finally:
        warden.resume()


def test_a_worker_that_gets_no_message_for_its_queued_runs_is_not_ready(console, bench):
    redis = console.part("redis-server", "valkey-server")
    redis.suspend()
    try:
        run = paying(console, bench)
        eventually(lambda: console.http.get("/readyz").json()["worker"] is False, 60)
        assert "none arrives through Redis" in console.log
    finally:
        redis.resume()
    assert run.results() == ["moved 1"]
    console.wait_until_ready()
