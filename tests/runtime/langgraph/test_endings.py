import pytest

from tests.support.console import Bench, is_running


def test_an_agent_that_raises_fails_its_run_with_the_error(console, bench):
    run = console.start("open", bench.plan(bench.call("stumble", times=1)))
    assert (run.ending(), run["error"]) == ("failed", "RuntimeError: not <b>yet</b>")
    assert run.effects() == [("stumble", "failed")]


def test_an_error_that_the_tool_handles_is_still_a_failed_effect(console, bench):
    run = console.start("open", bench.plan(bench.call("decline")))
    assert (run.results(), run.effects()) == (["card declined"], [("decline", "failed")])


def test_a_tool_that_exits_the_interpreter_ends_only_its_own_run(console, bench):
    run = console.start("open", bench.plan(bench.call("leave")))
    assert run.ending() == "failed"
    assert "SystemExit: 3" in run["error"]
    assert console.start("open", bench.plan(), after=run).ending() == "succeeded"


def test_a_call_that_does_not_parse_is_a_failure_and_not_an_empty_success(console, bench):
    run = console.start("open", bench.plan({"name": "transfer", "args": "{oops"}))
    assert run.ending() == "failed"
    assert "transfer" in run["error"]
    assert "not executed" in console.start("open", bench.plan(), after=run).results()[0]


def test_an_agent_that_cannot_be_imported_is_listed_with_its_error(console):
    errors = {agent["name"]: agent["error"] for agent in console.api("GET", "agents")["items"]}
    assert [name for name in errors if errors[name]] == ["empty_factory", "broken"]
    assert all(
        part in errors["broken"] for part in ("a_package_nobody_has", "kit_broken.py, line 1")
    )


def test_values_that_json_lacks_reach_cards_and_output(console):
    run = console.start("odd_values", {})
    odd = {"day": "2030-01-02", "sum": "1.10", "nul": "a\0b", "nan": "nan"}
    assert run.card()["value"] == odd
    run.decide("respond", value=0)
    assert run.ending() == "succeeded"
    assert run["output"]["result"] == odd | {"set": [1, 2], "raw": "/w==", "big": 9007199254740993}


def test_a_subgraph_without_a_checkpointer_runs(console, bench):
    run = console.start("forgetful", {"result": bench.plan(bench.call("transfer", amount=1))})
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 1"])


def test_messages_on_a_running_thread_run_in_order(console, bench):
    first = console.start("open", bench.plan(bench.call("hold")))
    bench.pids()
    later = [
        console.start("open", bench.plan(bench.call("transfer", amount=n)), after=first)
        for n in (1, 2, 3)
    ]
    assert [run["status"] for run in later] == ["queued"] * 3
    bench.touch("release")
    assert later[-1].results() == ["released", "moved 1", "moved 2", "moved 3"]


@pytest.mark.parametrize("what", ["thread", "child", "daemon"])
def test_a_waiting_run_holds_no_process(console, bench, what):
    plan = bench.plan(bench.call("litter", what=what), bench.call("transfer", amount=1))
    run = console.start("batched", plan)
    run.card()
    assert not any(map(is_running, bench.pids()))
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 1"])


def test_a_clean_executor_is_used_again_and_has_none_of_the_consoles_secrets(console, tmp_path):
    bench = Bench(tmp_path)
    for _ in range(3):
        run = console.start("open", bench.plan(bench.call("introspect")))
        assert run.results() == ["INTERLOCK_DATA_DIR"]
    assert len(set(bench.pids())) < 3


def test_an_attempt_records_what_ran_it(console, bench):
    run = console.start("open", bench.plan())
    assert run.ending() == "succeeded"
    [(worker, revision, model, versions)] = console.sql(
        "SELECT worker, revision, model, versions::json FROM interlock_attempt WHERE run_id = %s",
        run.id,
    )
    assert worker.endswith(f":{console.part('worker').pid}")
    assert (len(revision), model, versions["langgraph"][:2]) == (12, "planned-1", "1.")


@pytest.mark.parametrize(
    ("message", "done"),
    [
        ("role = 'human'", []),
        ("tool_calls LIKE '%transfer%'", []),
        ("role = 'ai' AND tool_calls = '[]'", ["moved 1"]),
    ],
    ids=["before a model call", "before a tool", "before the end"],
)
def test_a_message_that_cannot_be_recorded_fails_its_run(console, bench, message, done):
    table = "ALTER TABLE interlock_message"
    console.sql(f"{table} ADD CONSTRAINT refused CHECK (NOT ({message})) NOT VALID")
    try:
        run = console.start("open", bench.plan(bench.call("transfer", amount=1)))
        assert (run.ending(), bench.read()) == ("failed", done)
    finally:
        console.sql(f"{table} DROP CONSTRAINT refused")
    assert run["error"].startswith("Interlock could not record a step")
    assert "run.queued" not in run.actions()
