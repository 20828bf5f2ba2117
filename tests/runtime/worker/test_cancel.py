import pytest

from tests.support.console import Bench, eventually, is_running, sdk_of


@pytest.mark.parametrize(
    "by", ["awaiting", "blocking", "cpu", "gil", "swallowing", "child", "daemon"]
)
def test_nothing_of_a_cancelled_run_is_alive_and_its_neighbour_is(console, bench, tmp_path, by):
    next_door = Bench(tmp_path / "neighbour")
    neighbour = console.start("open", next_door.plan(next_door.call("hold")))
    call = bench.call("await_forever") if by == "awaiting" else bench.call("resist", by=by)
    run = console.start("backing_off", bench.plan(call))
    pids = bench.pids(2 if by in ("child", "daemon") else 1)
    next_door.pids()

    assert run.cancel()["status"] == "cancelling"
    assert run.ending() == "cancelled"
    assert not any(map(is_running, pids))
    assert (run["stop_confirmed"], run.actions().count("run.cancelled")) == (True, 1)
    assert run.effects() == [(call["name"], "unknown")]
    next_door.touch("release")
    assert neighbour.results() == ["released"]


def test_a_cancel_cuts_through_a_retrys_back_off(console, bench):
    run = console.start("backing_off", bench.plan(bench.call("stumble", times=1)))
    eventually(lambda: run.effects() == [("stumble", "failed")])
    run.cancel()
    assert (run.ending(), bench.read()) == ("cancelled", ["tried"])


def test_cancelling_a_queued_run_leaves_the_rest_of_its_thread_alone(console, bench):
    first = console.start("open", bench.plan(bench.call("hold")))
    second, third = (
        console.start("open", bench.plan(bench.call("transfer", amount=n)), after=first)
        for n in (2, 3)
    )
    assert second.cancel()["status"] == "cancelled"
    bench.touch("release")
    assert third.results() == ["released", "moved 3"]


def test_a_run_that_is_cancelled_on_its_way_to_a_worker_never_starts(console, bench):
    worker = console.part("worker")
    worker.suspend()
    try:
        run = console.start("open", bench.plan(bench.call("hold")))
        assert run.cancel()["status"] == "cancelled"
    finally:
        worker.resume()
    # The worker has had the first run's message by the time that it has done this one.
    later = console.start("open", bench.plan(bench.call("transfer", amount=1)), after=run)
    assert later.results() == bench.read() == ["moved 1"]
    assert run.actions() == ["run.created", "run.cancel_requested", "run.cancelled"]


def test_a_run_that_blocks_its_event_loop_keeps_its_transcript(console, bench):
    run = console.start("blocking", {"messages": [{"role": "user", "content": str(bench.folder)}]})
    bench.pids()
    run.cancel()
    assert run.ending() == "cancelled"
    query = "SELECT text FROM interlock_message WHERE run_id = %s ORDER BY created_at"
    assert console.sql(query, run.id) == [(str(bench.folder),), ("Hello",)]
    with sdk_of(console, "ana") as sdk:
        assert sdk.threads.get_state(run.thread_id)["values"]["messages"][-1]["content"] == "Hello"
