import pytest


def agent_named(console, name):
    return next(each for each in console.api("GET", "agents")["items"] if each["name"] == name)


@pytest.mark.parametrize("kind", ["plain", "async", "managed", "async_managed"])
def test_a_factory_makes_each_attempts_graph_from_the_runs_settings(console, bench, kind):
    [tool] = agent_named(console, f"{kind}_factory")["tools"]
    assert (tool["name"], bool(tool["gate"])) == ("remit", True)
    plan = bench.plan(bench.call("remit", amount=5))
    for settings in (
        {"context": {"currency": "EUR"}},
        {"config": {"configurable": {"currency": "NOK"}}},
    ):
        run = console.start(f"{kind}_factory", plan, **settings)
        run.decide("edit", status=422, args=run.card()["args"] | {"amount": 1.5})
        run.decide("approve")
        assert run.ending() == "succeeded"
    assert bench.read() == ["5 EUR", "5 NOK"]


def test_a_factory_is_closed_at_each_pause_and_its_error_then_changes_nothing(console, bench):
    plan = bench.plan(bench.call("remit", amount=5))
    run = console.start("async_managed_factory", plan, context={"bench": str(bench.folder)})
    run.decide("approve")
    assert (run.ending(), bench.read("factory")) == ("succeeded", ["closed"] * 2)


def test_a_factory_that_needs_a_runs_settings_still_loads(console, bench):
    assert "The factory of 'needy_factory' failed outside a run" in console.log
    failed = console.start("needy_factory", bench.plan())
    assert failed.ending() == "failed"
    assert failed["error"] == "The agent's factory failed: KeyError: 'currency'"
    run = console.start("needy_factory", bench.plan(), after=failed, context={"currency": "EUR"})
    assert run.ending() == "succeeded"


def test_a_factory_that_makes_no_graph_is_the_agents_error(console):
    assert "made a NoneType" in agent_named(console, "empty_factory")["error"]


def test_context_and_config_last_across_a_pause_and_stay_out_of_checkpoints_and_audit(console):
    context = {"user": "sk-from-context", "unknown_to_the_class": 1}
    config = {"recursion_limit": 7, "configurable": {"key": "sk-from-config"}}
    run = console.start("with_settings", {}, context=context, config=config)
    run.decide("respond", value=True)
    assert run.ending() == "succeeded"
    assert run["output"]["result"] == [
        "Settings(user='sk-from-context', greeting='hello')",
        "sk-from-context",
        "otto",
        7,
    ]
    stored = console.sql("SELECT metadata FROM checkpoints WHERE thread_id = %s", run.thread_id)
    assert stored
    assert "sk-from" not in str([stored, run.list("audit")])
    assert run.list("audit")[0]["detail"]["setting_names"] == [
        "key",
        "unknown_to_the_class",
        "user",
    ]


def test_a_context_that_does_not_fit_fails_the_run_and_says_why(console):
    run = console.start("with_settings", {}, context={"greeting": "hi"})
    assert run.ending() == "failed"
    assert "does not fit Settings" in run["error"]
    assert "'user'" in run["error"]


@pytest.mark.parametrize(
    "config",
    [
        {"configurable": {"checkpoint_id": "1"}},
        {"configurable": {"thread_id": "other"}},
        {"configurable": {"__pregel_resume_map": {}}},
        {"configurable": {"langgraph_auth_user_id": "ana"}},
        {"metadata": {"run_id": "again"}},
        {"callbacks": []},
        {"recursion_limit": 0},
        {"tags": [1]},
    ],
)
def test_a_config_that_would_steer_the_run_is_refused(console, config):
    [place] = console.start("with_settings", {}, config=config, status=422)["fields"]
    assert place.startswith("config.")


def test_a_context_cannot_choose_the_thread_or_the_person(console):
    context = {"user": "u", "thread_id": "other", "langgraph_auth_user_id": "ana"}
    run = console.start("with_settings", {}, context=context)
    run.decide("respond", value=True)
    assert (run.ending(), run["output"]["result"][2]) == ("succeeded", "otto")
    assert console.sql("SELECT 1 FROM checkpoints WHERE thread_id = 'other'") == []


def test_a_graph_with_memory_savers_gets_postgres_for_checkpoints_and_store(console, bench):
    for count in (1, 2):
        run = console.start("counting", {"bench": str(bench.folder)})
        run.decide("respond", value=True)
        assert (run.ending(), run["output"]["result"]) == ("succeeded", count)
    assert console.sql("SELECT value FROM store WHERE key = %s", str(bench.folder)) == [({"n": 2},)]
    assert console.sql("SELECT 1 FROM checkpoints WHERE thread_id = %s", run.thread_id)
