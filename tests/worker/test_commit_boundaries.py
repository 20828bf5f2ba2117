"""A process is killed just before, and just after, each commit between a click and a result.

A trigger holds the transaction on a lock that the test owns. Held at its INSERT, it is ended with
its client, as if the COMMIT that may travel with that INSERT had never been sent. Held at its
COMMIT, it goes through although its client has died.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from tests.support.console import eventually, kill

GATE = """
CREATE OR REPLACE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END $$;
CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON interlock_auditentry {timing}
    FOR EACH ROW WHEN (NEW.action = '{action}') EXECUTE FUNCTION gate();
"""
TIMINGS = {"before": "NOT DEFERRABLE", "after": "INITIALLY DEFERRED"}


@pytest.fixture(scope="module")
def console(consoles):
    with consoles.own("boundaries") as up:
        yield up


@contextmanager
def killed_at(console, action, moment, part):
    console.wait_until_ready()
    console.sql(GATE.format(timing=TIMINGS[moment], action=action))
    with psycopg.connect(console.database_url, autocommit=True) as holder:
        holder.execute("SELECT pg_advisory_lock(7)")
        yield
        waiting = "FROM pg_locks WHERE objid = 7 AND NOT granted"
        eventually(lambda: console.sql(f"SELECT 1 {waiting}"))
        victim = console.part(part)
        kill(victim, *victim.children(recursive=True))
        if moment == "before":
            console.sql(f"SELECT pg_terminate_backend(pid, 10000) {waiting}")
    console.sql("DROP TRIGGER gate ON interlock_auditentry")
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
