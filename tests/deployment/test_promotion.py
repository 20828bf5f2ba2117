"""The primary dies behind a proxy that goes silent, and its standby takes over."""

import signal

import psycopg

from tests.support import servers
from tests.support.cluster import Cluster
from tests.support.console import eventually
from tests.support.silence import SilentProxy


def test_runs_go_on_when_a_standby_is_promoted(
    consoles, django_db_modify_db_settings, tmp_path, bench
):
    consoles.stop_shared()
    cluster = Cluster(tmp_path)
    with (
        servers.postgres(tmp_path / "primary") as (primary, primary_url),
        servers.postgres(tmp_path / "standby", standby_of=primary_url) as (_, standby_url),
        SilentProxy.before_postgres(primary_url) as proxy,
    ):
        cluster.database_url, cluster.env["INTERLOCK_DATABASE_URL"] = primary_url, proxy.url
        cluster.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        cluster.sql("SELECT pg_reload_conf()")
        with cluster:
            cluster.add_web()
            cluster.add_worker("only", batched="kit_agents.py:batched")
            cluster.wait_until_ready()
            waiting = cluster.start("batched", bench.plan(bench.call("transfer", amount=1)))
            card = waiting.card()
            running = cluster.start("batched", bench.plan(bench.call("hold")))
            bench.pids()

            proxy.go_silent()
            proxy.lead_to_postgres(standby_url)
            primary.send_signal(signal.SIGQUIT)
            bench.touch("release")
            cluster.database_url = standby_url
            with psycopg.connect(standby_url, autocommit=True) as standby:
                assert standby.execute("SELECT pg_promote()").fetchone() == (True,)

            eventually(lambda: cluster.http.get("/readyz").status_code == 200)
            cluster.decide(card, "approve")
            assert (running.results(), waiting.results()) == (["released"], ["moved 1"])
            assert bench.read() == ["held", "moved 1"]
            assert cluster.command("audit", "verify").returncode == 0
