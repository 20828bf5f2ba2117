"""A process is killed just before, and just after, each commit between a click and a result.

A trigger holds the transaction on a lock that the test owns. Held at its INSERT, it is ended with
its client, as if the COMMIT that may travel with that INSERT had never been sent. Held at its
COMMIT, it goes through although its client has died.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from tests.support.console import eventually, is_running, kill

GATE = """
CREATE OR REPLACE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END $$;
CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON interlock_auditentry {timing}
    FOR EACH ROW WHEN (NEW.action = '{action}') EXECUTE FUNCTION gate();
"""
TIMINGS = {"before": "NOT DEFERRABLE", "after": "INITIALLY DEFERRED"}
AT_THE_GATE = "FROM pg_locks WHERE objid = 7 AND NOT granted"


@pytest.fixture(scope="module")
def console(consoles):
    with consoles.own("boundaries") as up:
        yield up


@contextmanager
def gated(console, action, moment):
    """The transaction that records this action waits until the block ends."""
    console.wait_until_ready()
    console.sql(GATE.format(timing=TIMINGS[moment], action=action))
    with psycopg.connect(console.database_url, autocommit=True) as holder:
        holder.execute("SELECT pg_advisory_lock(7)")
        yield
    console.sql("DROP TRIGGER gate ON interlock_auditentry")


@contextmanager
def killed_at(console, action, moment, part):
    with gated(console, action, moment):
        yield
        eventually(lambda: console.sql(f"SELECT 1 {AT_THE_GATE}"))
        victim = console.part(part)
        kill(victim, *victim.children(recursive=True))
        if moment == "before":
            console.sql(f"SELECT pg_terminate_backend(pid, 10000) {AT_THE_GATE}")
    # As if the dead worker's 15 s had passed.
    console.sql("UPDATE interlock_attempt SET lease_expires_at = now() WHERE ended_at IS NULL")
    console.wait_until_ready()


@pytest.mark.parametrize("moment", TIMINGS)
def test_a_decision_is_whole_or_absent(console, bench, moment):
    run = console.start("batched", bench.plan(bench.call("transfer", amount=1)))
    card = run.card()
    with ThreadPoolExecutor() as pool, killed_at(console, "review.decided", moment, "web"):
        pool.submit(console.decide, card, "approve")
    if moment == "before":
        assert (run["status"], run.actions()[-1], bench.read()) == ("waiting", "run.waiting", [])
    console.decide(card, "approve", status=200 if moment == "before" else 409)
    assert (run.results(), bench.read()) == (["moved 1"], ["moved 1"])
    assert run.actions().count("review.decided") == 1


@pytest.mark.parametrize("moment", TIMINGS)
def test_a_pause_opens_its_card_once(console, bench, moment):
    with killed_at(console, "review.opened", moment, "worker"):
        run = console.start("per_call", bench.plan(bench.call("transfer", amount=1)))
    run.decide("approve")
    assert (run.results(), bench.read(), len(run.list("reviews"))) == (["moved 1"], ["moved 1"], 1)


@pytest.mark.parametrize(
    ("action", "moment", "truth"),
    [
        ("run.running", "before", None),
        ("run.running", "after", None),
        ("effect.started", "before", None),
        ("effect.started", "after", "did_not_happen"),
        ("effect.succeeded", "before", "happened"),
        ("effect.succeeded", "after", None),
        ("run.succeeded", "before", None),
        ("run.succeeded", "after", None),
    ],
)
def test_an_approved_call_runs_exactly_once(console, bench, action, moment, truth):
    """A person is asked only where the journal cannot know: between `started` and its outcome."""
    run = console.start("per_call", bench.plan(bench.call("transfer", amount=1)))
    card = run.card()
    with killed_at(console, action, moment, "worker"):
        console.decide(card, "edit", args=card["args"] | {"amount": 2})
    if truth:
        assert bench.read() == (["moved 2"] if truth == "happened" else [])
        run.settle(truth)
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 2"])
    assert len(run.list("reviews")) == (2 if truth else 1)


@pytest.mark.parametrize("action", ["run.running", "effect.started"])
def test_a_cancel_that_is_next_in_line_after_a_commit_is_not_lost(console, bench, action):
    behind_it = "SELECT 1 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted"
    with ThreadPoolExecutor() as pool, gated(console, action, "after"):
        run = console.start("open", bench.plan(bench.call("hold")))
        eventually(lambda: console.sql(f"SELECT 1 {AT_THE_GATE}"))
        cancelled = pool.submit(run.cancel)
        eventually(lambda: console.sql(behind_it))
    assert cancelled.result()["status"] == "cancelling"
    assert (run.ending(), run["stop_confirmed"]) == ("cancelled", True)
    trail = run.actions()
    assert trail[trail.index(action) + 1] == "run.cancel_requested"
    assert run.effects() == ([("hold", "unknown")] if action == "effect.started" else [])
    assert not any(map(is_running, bench.read("pids")))
