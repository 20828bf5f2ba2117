"""The limits on a result, on an executor's memory and output, and on an agent's runs."""

import httpx
import pytest

from tests.support.console import PASSWORD, eventually
from tests.support.consoles import project


@pytest.fixture(scope="module")
def console(consoles):
    limits = {"MAX_RUNS": "4", "MAX_MEMORY_MB": "600", "MAX_OUTPUT_MB": "1"}
    variables = {f"INTERLOCK_{name}": value for name, value in limits.items()}
    with consoles.own("limits", project("limits_project"), **variables) as up:
        yield up


@pytest.fixture
def start(console, bench):
    def started(tool, agent="greedy", **args):
        return console.start(agent, bench.plan(bench.call(tool, **args)))

    return started


def page_of(console, run):
    with httpx.Client(base_url=console.url, trust_env=False, timeout=30) as browser:
        form = browser.get("/accounts/login/")
        [token] = [value for name, value in form.cookies.items() if "csrf" in name]
        fields = {"login": "otto", "password": PASSWORD, "csrfmiddlewaretoken": token}
        browser.post("/accounts/login/", data=fields, headers={"origin": console.url})
        return browser.get(f"/runs/{run.id}").text


def statuses(runs):
    return sorted(run["status"] for run in runs)


def test_a_result_of_20_mb_is_kept(console, start):
    [result] = start("fetch", megabytes=20).results()
    assert len(result) == 20 * 1024 * 1024


def test_a_result_of_100_mb_has_happened_and_the_model_and_people_are_told(console, bench):
    run = console.start(
        "greedy", bench.plan(bench.call("fetch", megabytes=100), bench.call("hold"))
    )
    bench.pids()
    run.cancel()
    assert (run.ending(), run["stop_confirmed"]) == ("cancelled", True)
    assert run.effects()[0] == ("fetch", "succeeded")
    told = console.start("greedy", bench.plan(), after=run).results()[0]
    assert told.startswith("RESULT_TOO_LARGE: this call has run, but its result of 100.0 MB is")
    [entry] = [each for each in run.list("audit") if each["action"] == "effect.succeeded"]
    assert (entry["detail"]["reason"], bench.read()) == (told, ["fetched", "held"])


def test_an_irreversible_call_is_not_repeated_for_a_result_that_was_too_large(console, bench):
    calls = [bench.call("fetch", megabytes=51) for _ in range(2)]
    first, second = console.start("greedy", bench.plan(*calls)).results()
    assert second.startswith("ALREADY_EXECUTED")
    assert second.endswith(first)
    assert bench.read() == ["fetched"]


def test_an_error_of_20_mb_is_cut_short_in_the_run_and_in_the_trail(console, start):
    run = start("complain", megabytes=20)
    assert (run.ending(), run.effects()) == ("failed", [("complain", "failed")])
    assert run["error"].endswith("refused … (20,971,531 characters in all)")
    errors = [each["detail"].get("error") for each in run.list("audit")]
    [(trace,)] = console.sql("SELECT trace FROM interlock_run WHERE id = %s", run.id)
    assert [round(len(each), -2) for each in (*errors, trace) if each] == [1_000_000] * 3


def test_plain_code_gets_its_large_result_and_is_not_run_again_for_it(console, bench, work):
    run = console.start("digesting", work | {"megabytes": 60})
    assert (run.ending(), run["output"]["size"]) == ("succeeded", 60 * 1024 * 1024)
    bench.touch("crash")
    run = console.start("digesting", work | {"megabytes": 60})
    assert (run.ending(), run.effects()) == ("failed", [("download", "succeeded")])
    assert "INTERLOCK_MAX_RESULT_MB" in run["error"]
    assert bench.read() == ["downloaded"] * 2


@pytest.mark.parametrize("where", ["executor", "child"])
def test_a_tool_that_takes_too_much_memory_fails_its_run_with_an_unknown_outcome(
    start, bench, where
):
    run = start("swell", megabytes=800, where=where)
    assert (run.ending(), run.effects()) == ("failed", [("swell", "unknown")])
    assert "over 600 MB of memory (INTERLOCK_MAX_MEMORY_MB)" in run["error"]
    assert (run.card()["kind"], bench.read()) == ("unknown_outcome", ["swelled"])


def test_what_a_run_prints_past_its_limit_is_left_out_and_the_next_starts_afresh(console, start):
    run = start("chatter", megabytes=200, word="flood")
    assert run.results() == start("chatter", megabytes=1, word="trickle").results() == ["said"]
    eventually(lambda: console.log.count("trickle") == 1024)
    assert 1024 <= console.log.count("flood") < 1200
    assert console.log.count("has printed over") == 1
    assert f"Run {run.id} has printed over 1 MB" in console.log


def test_one_agent_leaves_a_slot_to_the_others(console, start, bench):
    runs = [start("hold") for _ in range(5)]
    bench.pids(3)
    assert start("transfer", "other", amount=1).results() == ["moved 1"]
    assert statuses(runs) == ["queued"] * 2 + ["running"] * 3
    queued = next(run for run in runs if run["status"] == "queued")
    assert "greedy has filled its share of the workers" in page_of(console, queued)
    bench.touch("release")
    assert [run.ending() for run in runs] == ["succeeded"] * 5


def test_a_full_worker_passes_runs_on_and_an_agents_limit_holds_across_workers(
    console, start, bench
):
    runs = [start("hold", agent) for agent in ("greedy", "greedy", "other", "scarce")]
    bench.pids(4)
    with console.second_worker():
        # Dated ahead, no run looks missed, so each can only start through its own message.
        console.sql("""
            CREATE FUNCTION postdate() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN NEW.status_at = now() + interval '1 hour'; RETURN NEW; END $$;
            CREATE TRIGGER postdate BEFORE INSERT ON interlock_run
            FOR EACH ROW EXECUTE FUNCTION postdate()
        """)
        try:
            for _ in range(4):
                assert start("transfer", "other", amount=1).results() == ["moved 1"]
        finally:
            console.sql("DROP FUNCTION postdate CASCADE")
        scarce = [start("hold", "scarce") for _ in range(2)]
        assert start("transfer", "other", amount=1).results() == ["moved 1"]
        assert statuses(scarce) == ["queued"] * 2
        assert "scarce may have 1 run going at once" in page_of(console, scarce[0])
        bench.touch("release")
        assert [run.ending() for run in runs + scarce] == ["succeeded"] * 6


def test_a_full_worker_works_off_a_backlog_and_never_runs_out_of_connections(console, start, bench):
    held = [start("hold") for _ in range(3)]
    bench.pids(3)
    # Each of these is passed on, or sent for, by another of the worker's threads.
    backlog = [start("transfer", amount=1) for _ in range(40)]
    bench.touch("release")
    assert {run.ending() for run in held + backlog} == {"succeeded"}
    assert "couldn't get a connection" not in console.log
