"""Postgres and Redis behind proxies whose open connections go silent."""

import pytest
import redis

from interlock.conf import variables
from tests.support.cluster import Cluster
from tests.support.console import PASSWORD, eventually, is_running
from tests.support.silence import SilentProxy
from tests.support.sockets import post, socket


@pytest.fixture(scope="module")
def cluster(consoles, tmp_path_factory, django_db_modify_db_settings):
    consoles.stop_shared()
    made = Cluster(tmp_path_factory.mktemp("failover"))
    with (
        SilentProxy.before_postgres(made.database_url) as made.postgres,
        SilentProxy(variables.socket_dir() / "redis.sock") as made.redis,
    ):
        database = made.env["INTERLOCK_REDIS_URL"].rpartition("=")[2]
        made.env["INTERLOCK_REDIS_URL"] = f"redis://127.0.0.1:{made.redis.port}/{database}"
        made.env["INTERLOCK_DATABASE_URL"] = made.postgres.url
        with made:
            made.add_web()
            made.add_worker("only", batched="kit_agents.py:batched")
            made.wait_until_ready()
            yield made


def is_ready(cluster):
    return cluster.http.get("/readyz").status_code == 200


@pytest.mark.parametrize("lost", ["the commit", "its answer"])
def test_runs_go_on_after_a_silence_in_the_middle_of_a_write(cluster, bench, lost):
    waiting = cluster.start("batched", bench.plan(bench.call("transfer", amount=1)))
    card = waiting.card()
    running = cluster.start("batched", bench.plan(bench.call("hold")))
    bench.pids()
    # Without the commit, the old session keeps the run's lock and the audit chain's.
    cluster.postgres.go_silent_at(b"effect.succeeded", delivered=lost == "its answer")
    bench.touch("release")
    assert cluster.postgres.has_tripped.wait(30)
    eventually(lambda: is_ready(cluster))
    cluster.decide(card, "approve")
    assert (running.results(), waiting.results()) == (["released"], ["moved 1"])
    assert bench.read() == ["held", "moved 1"]
    assert running.actions().count("effect.succeeded") == 1
    assert cluster.command("audit", "verify").returncode == 0


def test_cancel_reaches_a_tool_that_has_run_through_a_failover(cluster, bench):
    def old_sessions():
        return cluster.sql(
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
            "AND backend_start < %s AND application_name ~ 'interlock-'",
            silent_at,
        )

    run = cluster.start("batched", bench.plan(bench.call("hold")))
    [tool] = bench.pids()
    [(silent_at,)] = cluster.sql("SELECT now()")
    before = old_sessions()
    cluster.postgres.go_silent()
    eventually(lambda: is_ready(cluster) and len(old_sessions()) < len(before))
    run.cancel()
    assert (run.ending(), run["stop_confirmed"]) == ("cancelled", True)
    assert (is_running(tool), bench.read()) == (False, ["held"])


def test_runs_and_pages_go_on_after_redis_has_gone_silent(cluster, bench):
    def subscribers():
        return sum(count for _, count in direct.pubsub_numsub(group))

    name = cluster.postgres.url.rpartition("/")[2]
    group = f"interlock-{name}__group__pages"
    post(cluster.http, "/accounts/login/", login="rosa", password=PASSWORD)
    with socket(cluster, cluster.http) as pushes, redis.from_url(variables.redis_url()) as direct:
        eventually(subscribers)
        cluster.redis.go_silent()
        run = cluster.start("batched", bench.plan(bench.call("transfer", amount=1)))
        card = run.card()
        eventually(lambda: card["id"] in pushes.recv(20))
        cluster.decide(card, "approve")
        assert run.results() == bench.read() == ["moved 1"]
        # Redis still counts the silent one.
        eventually(lambda: subscribers() == 2)
