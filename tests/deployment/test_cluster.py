"""Two webs and two workers on shared services."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from langgraph_sdk.errors import ConflictError
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from tests.support import chromium, programs
from tests.support.cluster import Cluster, documented
from tests.support.console import PASSWORD, Run, eventually, is_running, sdk_of

GATED, SHIPPING = "kit_agents.py:batched", "kit_agents.py:shipping_batched"
SIDES = ("left", "right")


@pytest.fixture(scope="module")
def cluster(consoles, tmp_path_factory, django_db_modify_db_settings):
    """Each worker has an agent of its own name. Both name `fragile`, and `right` cannot load it."""
    consoles.stop_shared()
    with Cluster(tmp_path_factory.mktemp("cluster"), INTERLOCK_RETENTION_DAYS="30") as made:
        assert not any(map(made.is_healthy, ["web", "worker"]))
        made.add_web()
        made.add_web()
        policy = '[tools.ship]\nmask = ["to.door_code"]'
        made.add_worker("left", policy, left=GATED, fragile=GATED, shipping=SHIPPING)
        made.wait_until_ready()
        made.add_worker("right", right=GATED, fragile="kit_broken.py:graph")
        made.wait_until_ready()
        assert made.is_healthy("worker")
        yield made


@pytest.fixture
def page():
    with sync_playwright() as started:
        browser = started.chromium.launch(
            executable_path=chromium.on_machine(), args=chromium.FLAGS
        )
        yield browser.new_page()
        browser.close()


def pay(web, agent, bench):
    return web.start(agent, bench.plan(bench.call("transfer", amount=1)))


def paid(web, agent, bench):
    run = pay(web, agent, bench)
    run.decide("approve")
    assert run.results() == ["moved 1"]
    return run


def test_either_web_decides_and_cancels_on_either_worker_and_the_other_shows_it(
    cluster, bench, page
):
    def shows(status):
        expect(page.locator("#run-status")).to_contain_text(status, ignore_case=True, timeout=20000)

    page.goto(cluster.url)
    page.get_by_label("Username").fill("ana")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("html")).to_have_attribute("data-connection", "open", timeout=20000)
    for acting, watching in cluster.webs, reversed(cluster.webs):
        for side in SIDES:
            (bench.folder / "pids").unlink(missing_ok=True)
            plan = bench.plan(bench.call("transfer", amount=1), bench.call("await_forever"))
            run = acting.start(side, plan)
            page.goto(f"{watching.url}/runs/{run.id}")
            shows("waiting")
            run.decide("approve")
            [pid] = bench.pids()
            shows("running")
            run.cancel()
            shows("cancelled")
            assert (is_running(pid), run["stop_confirmed"]) == (False, True)
            assert cluster.workers_of(run) == {side}
            run.settle("did_not_happen")
    assert bench.read() == ["moved 1"] * 4


def test_an_agent_that_one_worker_failed_to_load_runs_on_the_other(cluster, bench):
    runs = [paid(web, "fragile", bench) for web in cluster.webs * 2]
    assert [cluster.workers_of(run) for run in runs] == [{"left"}] * 4
    listed = cluster.api("GET", "workers")["items"]
    assert sorted(worker["failed_agents"] for worker in listed) == [[], ["fragile"]]


def scrape(web):
    answer = web.http.get("/metrics", headers={"Authorization": f"Bearer {web.tokens['aldo']}"})
    return {
        (sample.name.removeprefix("interlock_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(answer.raise_for_status().text)
        for sample in family.samples
    }


def test_both_webs_give_the_same_metrics(cluster, bench):
    paid(cluster, "right", bench)
    lost = cluster.start("right", bench.plan(bench.call("await_forever")))
    bench.pids()
    behind = cluster.start("right", bench.plan(), after=lost)
    waiting = pay(cluster, "left", bench)
    waiting.card()
    busy = scrape(cluster)
    assert (busy["runs", "queued", "right"], busy["runs", "right", "running"]) == (1, 1)
    assert busy["queue_age_seconds", "right"] > busy["queue_age_seconds", "left"] == 0
    lost.cancel()
    assert (lost.ending(), behind.ending()) == ("cancelled", "succeeded")

    first, second = map(scrape, cluster.webs)
    assert {key[0] for key in first if first[key] != second[key]} == {"review_age_seconds"}
    assert first["pending_reviews", "left", "tool_call"] == first["runs", "left", "waiting"] == 1
    assert (first["unknown_outcomes", "right"], first["unknown_outcomes", "left"]) == (1, 0)
    assert (first["workers",], first["agent_workers", "fragile"]) == (2, 1)
    for name in ("decision_seconds", "cancel_seconds"):
        assert 0 < first[name, "0.5"] <= first[name, "1"] < 600
    lost.settle("did_not_happen")
    waiting.cancel()


def test_the_log_is_json_and_names_the_attempt_of_the_worker_and_of_agent_code(cluster, bench):
    def lines():
        logged = (json.loads(line) for line in cluster.log.splitlines() if line.startswith("{"))
        return [line for line in logged if line.get("run_id") == run.id]

    address = {"street": "Elm", "door_code": 'sésame "ouvre"'}
    run = cluster.start("shipping", bench.plan(bench.call("ship", card="c", to=address, boxes=[])))
    run.decide("approve")
    eventually(lambda: len(lines()) == 5)
    query = "SELECT id::text FROM interlock_attempt WHERE run_id = %s ORDER BY number"
    [(first,), (second,)] = cluster.sql(query, run.id)
    assert {(line["attempt_id"], line["message"], line.get("ending")) for line in lines()} == {
        (first, "The attempt began.", None),
        (first, "The attempt ended.", "paused"),
        (second, "The attempt began.", None),
        (second, "door [masked]", None),
        (second, "The attempt ended.", "succeeded"),
    }
    assert [line for line in cluster.log.splitlines() if line[0] != "{"] == ["charging c"]


def age(cluster, *runs):
    with psycopg.connect(cluster.database_url) as database:
        # A closed review is protected by a trigger.
        database.execute("SET LOCAL session_replication_role = replica")
        for run in runs:
            for table, column, id in (
                ("thread", "created_at", "id"),
                ("run", "status_at", "thread_id"),
                ("review", "closed_at", "run_id"),
            ):
                database.execute(
                    f"UPDATE interlock_{table} SET {column} = {column} - interval '40 days' "
                    f"WHERE {id} = ANY(%s::uuid[])",
                    [[run.id, run.thread_id]],
                )


def tables_with(cluster, text):
    def holds(table):
        as_bytes = text.encode().hex()
        query = f"SELECT 1 FROM {table} AS t WHERE t::text LIKE ANY(%s) LIMIT 1"
        return cluster.sql(query, [f"%{text}%", f"%{as_bytes}%"])

    tables = cluster.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return {table for (table,) in tables if holds(table)}


def test_pruning_leaves_the_conversation_only_in_the_trail_and_spares_a_waiting_run(cluster, bench):
    said = bench.plan(bench.call("transfer", amount=1))
    said["messages"].insert(0, {"role": "user", "content": "my-private-words"})
    with sdk_of(cluster, "otto") as sdk:
        thread = sdk.threads.create()["thread_id"]
        list(sdk.runs.stream(thread, "right", input=said))
        run = Run(cluster, sdk.runs.list(thread)[0]["run_id"], thread)
        run.decide("approve")
        assert run.results() == ["moved 1"]
        waiting = pay(cluster, "right", bench)
        waiting.card()
        age(cluster, run, waiting)
        before = tables_with(cluster, "my-private-words")
        assert before > {"checkpoint_blobs", "interlock_message", "interlock_batch"}

        dry = cluster.command("prune", "--older-than", "35", "--dry-run")
        assert dry.stdout == "Would prune 1 thread, idle for 35 days.\n"
        assert tables_with(cluster, "my-private-words") == before
        assert cluster.command("prune", "--older-than", "35").stdout.startswith("Pruned 1 thread,")
        assert tables_with(cluster, "my-private-words") == {"interlock_auditentry"}
        assert tables_with(cluster, thread).isdisjoint({"checkpoints", "checkpoint_writes"})

        assert sdk.threads.get(thread)["values"] == sdk.threads.get_state(thread)["values"] == {}
        assert sdk.threads.get_history(thread) == []
        assert [sdk.runs.join(thread, leg["run_id"]) for leg in sdk.runs.list(thread)]
        list(sdk.runs.join_stream(thread, run.id))
        with pytest.raises(ConflictError, match="was pruned"):
            sdk.runs.create(thread, "right", input=bench.plan())
    assert (run.actions()[-1], run.effects()) == ("thread.pruned", [("transfer", "succeeded")])
    assert cluster.api("POST", "audit/verify")["problem"] == ""
    waiting.decide("approve")
    assert waiting.results() == ["moved 1"]


@pytest.mark.parametrize("side", SIDES)
def test_whichever_worker_dies_the_other_sweeps_up_and_its_successor_prunes(cluster, bench, side):
    old = paid(cluster, side, bench)
    age(cluster, old)
    run = cluster.start(side, bench.plan(bench.call("hold")))
    bench.pids()
    cluster.workers[side].kill()
    run.reaches("queued")
    cluster.add_worker(side)
    cluster.wait_until_ready()
    run.settle("happened")
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 1", "held"])
    eventually(lambda: "thread.pruned" in old.actions())
    assert old.list("audit")[-1]["owner"] == "policy"


def test_a_waiting_run_resumes_from_a_backup_on_empty_services(cluster, bench, tmp_path):
    def follow_the_docs(on, words):
        path = [programs.postgres_tools(), Path(sys.executable).parent, os.environ["PATH"]]
        variables = on.env | {"PATH": os.pathsep.join(map(str, path))}
        command = ["sh", "-euc", documented("sh", words)]
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    address = {"street": "Elm", "door_code": "open-sesame"}
    run = cluster.start("shipping", bench.plan(bench.call("ship", card="c", to=address, boxes=[])))
    card = run.card()
    cluster.api("POST", "audit/verify")
    follow_the_docs(cluster, "pg_dump --format")
    run.cancel()
    cluster.api("POST", "audit/verify")

    restored = Cluster(tmp_path)
    restored.tokens = cluster.tokens
    try:
        said = follow_the_docs(restored, "pg_restore")
        assert said.startswith("The audit chain is whole")
        assert "no seal" not in said
        restored.env["INTERLOCK_SECRET_KEY"] = (tmp_path / "backup/secret_key").read_text()
        (tmp_path / "left").symlink_to(cluster.folder / "left")
        restored.add_web()
        restored.add_worker("left")
        restored.wait_until_ready()
        restored.decide(card, "approve")
        assert Run(restored, run.id, run.thread_id).ending() == "succeeded"
        assert [json.loads(line)[1] for line in bench.read()] == [address]
        assert restored.api("POST", "audit/verify")["problem"] == ""
        assert restored.command("audit", "key").stdout == cluster.command("audit", "key").stdout
        with pytest.raises(psycopg.Error, match="append"):
            restored.sql("DELETE FROM interlock_auditentry")
    finally:
        restored.__exit__()
