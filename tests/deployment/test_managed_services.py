"""Postgres behind PgBouncer, and Redis over TLS, as hosts offer them."""

import asyncio
import uuid
from types import SimpleNamespace

import pytest
import redis
from channels_redis.pubsub import RedisPubSubChannelLayer
from kombu.exceptions import OperationalError

from interlock import live
from interlock.conf import redis_address
from interlock.local import binaries, checks
from interlock.protocol.errors import SetupError
from interlock.runs import dispatch
from tests.support import programs, servers, stores
from tests.support.cluster import Cluster
from tests.support.console import PASSWORD, eventually
from tests.support.sockets import post, socket


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("redis")
    with servers.tls_redis(folder, binaries.redis_server()) as port:
        yield SimpleNamespace(port=port, authority=folder / "ca.pem")


def address(secure, host="localhost", more=""):
    return f"rediss://:p%40ss@{host}:{secure.port}?ssl_ca_certs={secure.authority}{more}"


def test_a_console_works_through_pgbouncer_and_the_oldest_redis_over_tls(
    consoles, django_db_modify_db_settings, tmp_path, bench
):
    consoles.stop_shared()
    cluster = Cluster(tmp_path)
    with (
        servers.pgbouncer(tmp_path, cluster.database_url, "session") as pooled,
        servers.tls_redis(tmp_path, programs.oldest_redis()) as port,
    ):
        url = address(SimpleNamespace(port=port, authority=tmp_path / "ca.pem"), more="&db=2")
        cluster.env |= {"INTERLOCK_DATABASE_URL": pooled, "INTERLOCK_REDIS_URL": url}
        with cluster:
            cluster.add_web()
            cluster.add_worker("only", batched="kit_agents.py:batched")
            cluster.wait_until_ready()
            eventually(lambda: cluster.http.get("/readyz").status_code == 200)
            post(cluster.http, "/accounts/login/", login="rosa", password=PASSWORD)
            with socket(cluster, cluster.http) as pushes:
                pushes.recv(20)
                run = cluster.start("batched", bench.plan(bench.call("transfer", amount=1)))
                card = run.card()
                eventually(lambda: card["id"] in pushes.recv(20))
            cluster.decide(card, "approve")
            assert run.results() == bench.read() == ["moved 1"]
            run = cluster.start("batched", bench.plan(bench.call("hold")))
            bench.pids()
            run.cancel()
            assert (run.ending(), run["stop_confirmed"]) == ("cancelled", True)
            with redis.Redis.from_url(url) as client:
                assert list(client.info("keyspace")) == ["db2"]
                assert client.pubsub_channels("*pages")
    assert "Traceback" not in cluster.log
    assert "kombu" not in cluster.log


@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_a_pooler_that_shares_sessions_is_refused(
    django_db_modify_db_settings, tmp_path, monkeypatch, mode
):
    direct = stores.new_database(f"pooled_{uuid.uuid4().hex}")
    with servers.pgbouncer(tmp_path, direct, mode) as pooled:
        monkeypatch.setenv("INTERLOCK_DATABASE_URL", pooled)
        with pytest.raises(SetupError, match="set pool_mode = session"):
            checks.database_answers()


def by_celery():
    with dispatch.app.connection_for_write() as broker:
        broker.ensure_connection(max_retries=0)
        return broker.default_channel.client.client_info()


def by_channels(settings, url):
    async def publish():
        [host] = settings.CHANNEL_LAYERS["default"]["CONFIG"]["hosts"]
        layer = RedisPubSubChannelLayer(hosts=[host | {"address": url, "retry": None}])
        try:
            await layer.group_send("pages", {})
        finally:
            await layer.flush()

    asyncio.run(publish())


@pytest.fixture
def use(monkeypatch, settings):
    def set_address(url):
        monkeypatch.setenv("INTERLOCK_REDIS_URL", url)
        monkeypatch.setattr(live, "_client", live._client.__wrapped__)
        settings.REDIS_URL = url
        return url

    return set_address


@pytest.mark.parametrize(
    ("more", "expected"),
    [("", ("0", "3")), ("&db=2", ("2", "3")), ("&protocol=2&db=3", ("3", "2"))],
)
def test_every_client_takes_the_options_of_the_address(secure, use, settings, more, expected):
    url = use(address(secure, more=more))
    checks.redis_answers()
    assert live.redis_answers()
    by_channels(settings, url)
    told = by_celery()
    assert (str(told["db"]), str(told["resp"])) == expected


@pytest.mark.parametrize("wrong", ["host", "authority", "no authority"])
def test_every_client_refuses_a_wrong_certificate(secure, use, settings, tmp_path, wrong):
    servers.certify(tmp_path)
    addresses = {
        "host": address(secure, host="127.0.0.1"),
        "authority": address(SimpleNamespace(port=secure.port, authority=tmp_path / "ca.pem")),
        "no authority": address(secure).partition("?")[0],
    }
    url = use(addresses[wrong])
    with pytest.raises(SetupError, match="ssl_ca_certs"):
        checks.redis_answers()
    assert not live.redis_answers()
    with pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
        by_channels(settings, url)
    with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
        by_celery()


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("redis://localhost?colour=red", "colour"),
        ("redis://localhost?db=two", "db"),
        ("redis://localhost?ssl_ca_certs=ca.pem", "rediss://"),
        ("rediss://localhost?ssl_ca_certs=missing.pem", "cannot read missing.pem"),
    ],
)
def test_an_option_that_cannot_be_used_is_named(use, url, named):
    use(url)
    with pytest.raises(SetupError, match=named):
        redis_address.options()


def test_a_redis_that_is_too_old_is_refused(tmp_path, use, monkeypatch):
    monkeypatch.setattr(checks, "_OLDEST_REDIS", (7, 0))
    with servers.tls_redis(tmp_path, programs.oldest_redis()) as port:
        use(address(SimpleNamespace(port=port, authority=tmp_path / "ca.pem")))
        with pytest.raises(SetupError, match=r"version 6\.2\.\d+\. Use Redis 7\.0 or later"):
            checks.redis_answers()
