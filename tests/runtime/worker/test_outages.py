"""Parts die, freeze and restart. These tests have a console of their own."""

import psutil
import pytest

from tests.support.console import eventually, is_running, kill


@pytest.fixture(scope="module")
def own(consoles):
    with consoles.own("outages", INTERLOCK_MAX_RUNS="2") as up:
        yield up


@pytest.fixture
def console(own):
    """Whatever a test has done to it, the audit chain is whole afterwards, and has grown."""
    own.wait_until_ready()
    before = verified_entries(own)
    yield own
    own.wait_until_ready()
    assert verified_entries(own) > before


def verified_entries(console):
    checked = console.api("POST", "audit/verify")
    assert checked["problem"] == ""
    return checked["entries"]


def in_a_node(console, bench):
    """A run that is inside code which is no tool, and its executor."""
    run = console.start("slow_node", {"bench": str(bench.folder)})
    return run, psutil.Process(bench.pids()[0])


@pytest.mark.parametrize("victim", ["executor", "warden", "worker", "warm parent and executor"])
def test_a_run_with_no_effect_in_flight_goes_on_from_its_checkpoint(console, bench, victim):
    run, executor = in_a_node(console, bench)
    warden, parent, worker = executor.parents()[:3]
    chosen = {"executor": [executor], "warden": [warden], "worker": [worker]}
    kill(*chosen.get(victim, [parent, executor]))
    eventually(lambda: not is_running(executor.pid))
    bench.touch("release")
    console.wait_until_ready()
    assert (run.ending(), bench.read()) == ("succeeded", ["prepared", "acted"])


def test_a_run_that_keeps_killing_its_executor_fails(console, bench):
    bench.touch("abort")
    run = console.start("slow_node", {"bench": str(bench.folder)})
    assert (run.ending(), bench.read().count("aborted")) == ("failed", 3)
    assert "status 9" in run["error"]


def test_runs_beyond_the_workers_limit_wait_their_turn(console, bench):
    runs = [console.start("open", bench.plan(bench.call("hold"))) for _ in range(6)]
    bench.pids(2)
    assert sorted(run["status"] for run in runs) == ["queued"] * 4 + ["running"] * 2
    bench.touch("release")
    assert [run.ending() for run in runs] == ["succeeded"] * 6


def test_cancel_works_with_redis_down_and_what_was_queued_runs_after(console, bench):
    run = console.start("open", bench.plan(bench.call("resist", by="daemon")))
    pids = bench.pids(2)
    supervisor, redis = console.everything()[0], console.part("redis-server", "valkey-server")
    supervisor.suspend()
    try:
        kill(redis)
        assert console.http.get("/readyz").json()["redis"] is False
        run.cancel()
        assert (run.ending(), run["stop_confirmed"]) == ("cancelled", True)
        assert not any(map(is_running, pids))
        later = console.start("open", bench.plan(bench.call("transfer", amount=1)))
    finally:
        supervisor.resume()
    assert later.results() == ["moved 1"]


def test_a_restart_of_postgres_loses_no_run(console, bench):
    run, _ = in_a_node(console, bench)
    postgres = console.part("postgres")
    kill(postgres, *postgres.children())
    bench.touch("release")
    console.wait_until_ready()
    assert (run.ending(), bench.read()) == ("succeeded", ["prepared", "acted"])


def test_the_warden_stops_the_executor_of_a_frozen_worker_and_confirms_it(console, bench):
    run, executor = in_a_node(console, bench)
    worker = console.part("worker")
    worker.suspend()
    try:
        assert run.cancel()["status"] == "cancelling"
        query = "SELECT 1 FROM interlock_attempt WHERE run_id = %s AND stop_confirmed"
        eventually(lambda: console.sql(query, run.id))
        assert not is_running(executor.pid)
    finally:
        worker.resume()
    assert (run.ending(), run["stop_confirmed"]) == ("cancelled", True)


def test_when_worker_and_warden_die_together_the_stop_is_not_confirmed(console, bench):
    run, executor = in_a_node(console, bench)
    warden, _, worker = executor.parents()[:3]
    for process in (worker, warden):
        process.suspend()
    kill(warden, worker)
    run.cancel()
    console.wait_until_ready()
    assert (run.ending(), run["stop_confirmed"]) == ("cancelled", False)


def test_an_attempt_that_lost_its_lease_writes_no_checkpoint(console, bench):
    run, _ = in_a_node(console, bench)
    worker = console.part("worker")
    worker.suspend()
    try:
        console.sql(
            "UPDATE interlock_attempt SET lease_expires_at = now() WHERE run_id = %s", run.id
        )
        bench.touch("release")
        eventually(lambda: bench.read("passed"))
    finally:
        worker.resume()
    assert (run.ending(), bench.read()) == ("succeeded", ["prepared", "acted"])
    # The node's result was refused, so the next attempt ran the node again.
    assert len(bench.read("passed")) == 2


def test_a_graph_takes_no_step_past_a_message_that_is_not_on_record(console, bench):
    run = console.start("summarising", {"messages": [["user", str(bench.folder)]]})
    [executor] = bench.pids()
    worker = console.part("worker")
    worker.suspend()
    try:
        bench.touch("release")
        # It has had all the time that it will ever get once its warden has stopped it.
        eventually(lambda: not is_running(executor))
        assert (bench.read("passed"), bench.read()) == (["released"], [])
    finally:
        kill(worker)
    console.wait_until_ready()
    assert run.ending() == "succeeded"
    query = "SELECT text FROM interlock_message WHERE run_id = %s AND role = 'ai' ORDER BY text"
    assert console.sql(query, run.id) == [("Hello",), ("In short",)]


def test_on_term_a_worker_finishes_its_step_and_another_goes_on(console, bench):
    run = console.start("open", bench.plan(bench.call("hold"), bench.call("transfer", amount=1)))
    bench.pids()
    first = console.part("worker")
    with console.second_worker():
        first.terminate()
        query = "SELECT 1 FROM interlock_worker WHERE name LIKE %s AND NOT ready"
        eventually(lambda: console.sql(query, f"%:{first.pid}"))
        bench.touch("release")
        assert (run.results(), bench.read()) == (["released", "moved 1"], ["held", "moved 1"])
    workers = [e["detail"]["worker"] for e in run.list("audit") if e["action"] == "run.running"]
    assert [name.endswith(f":{first.pid}") for name in workers] == [True, False]


def test_a_frozen_machine_that_wakes_up_starts_and_writes_nothing(console, bench):
    run = console.start("open", bench.plan(bench.call("hold"), bench.call("transfer", amount=1)))
    executor = psutil.Process(bench.pids()[0])
    frozen = [executor, *executor.parents()[:3]]
    with console.second_worker():
        try:
            for process in frozen:
                process.suspend()
            run.settle("happened", message="seen at the bank")
            assert run.results() == ["seen at the bank", "moved 1"]
            trail = run.list("audit")
            bench.touch("release")
        finally:
            for process in frozen:
                process.resume()
        eventually(lambda: not is_running(executor.pid))
        assert console.start("open", bench.plan(), after=run).results() == run.results()
    assert (run.list("audit"), bench.read()) == (trail, ["held", "moved 1"])


def test_a_decision_made_while_redis_is_gone_is_carried_out(console, bench):
    run = console.start("batched", bench.plan(bench.call("transfer", amount=1)))
    card = run.card()
    kill(console.part("redis-server", "valkey-server"))
    console.decide(card, "approve")
    assert run.results() == bench.read() == ["moved 1"]


@pytest.mark.parametrize("how", ["term", "kill up", "kill everything"])
def test_a_waiting_run_survives_any_restart(console, bench, how):
    run = console.start("per_call", bench.plan(bench.call("transfer", amount=3)))
    card = run.card()
    everything = console.everything()
    if how == "term":
        assert console.down() == 0
    else:
        kill(*(everything if how == "kill everything" else everything[:1]))
        console.process.wait()
    console.up()
    assert not any(is_running(process.pid) for process in everything)
    console.decide(card, "approve")
    assert run.results() == ["moved 3"]
