"""Connections through a proxy that goes silent, and long work that must not be taken for that."""

import uuid

import psycopg
import pytest

from interlock.database import connections
from interlock.database.batches import Batch
from interlock.database.connections import Silent
from tests.support import stores
from tests.support.console import eventually
from tests.support.silence import SilentProxy

TRY_LOCK = "SELECT WHERE pg_try_advisory_xact_lock(7)"


@pytest.fixture(scope="module")
def url(django_db_modify_db_settings):
    return stores.new_database(f"silent_{uuid.uuid4().hex}")


@pytest.fixture
def proxy(url, monkeypatch):
    monkeypatch.setattr(connections, "_silences", connections._Silences())
    monkeypatch.setattr(connections, "_LATE_SECONDS", 0.3)
    with SilentProxy.before_postgres(url) as made:
        yield made


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connections, "_LOST_SECONDS", 0.5)


def in_a_batch(database, statement, params=()):
    Batch.of(database).execute(statement, params)
    return Batch.of(database).send(in_transaction=True)


@pytest.mark.parametrize("send", [psycopg.Connection.execute, in_a_batch])
def test_a_silent_connection_is_given_up_and_its_session_loses_its_locks(proxy, impatient, send):
    with connections.connect(proxy.url) as old:
        # No timeout of Postgres's would ever free this one.
        old.execute("SELECT pg_advisory_lock(7)")
        proxy.go_silent()
        with pytest.raises(Silent):
            send(old, "SELECT 1")
        assert old.closed
    with connections.connect(proxy.url) as new:
        eventually(lambda: new.execute(TRY_LOCK).rowcount)


@pytest.mark.parametrize("send", [psycopg.Connection.execute, in_a_batch])
def test_a_long_statement_is_waited_for(proxy, impatient, send):
    with connections.connect(proxy.url) as database:
        assert list(send(database, "SELECT 1 FROM pg_sleep(1.5)")) == [(1,)]


def test_a_wait_ends_when_new_connections_are_silent_too(proxy, monkeypatch):
    monkeypatch.setattr(connections, "_UNREACHABLE_SECONDS", 1)
    url = f"{proxy.url}?connect_timeout=2"
    with connections.connect(url) as database:
        proxy.is_down = True
        proxy.go_silent()
        with pytest.raises(Silent):
            database.execute("SELECT 1")


def test_a_listener_notices_the_silence_and_the_others_are_not_tried(proxy):
    with connections.connect(proxy.url) as listener, connections.connect(proxy.url) as other:
        listener.execute("LISTEN news")
        other.execute("NOTIFY news")
        assert len(list(listener.notifies(timeout=20, stop_after=1))) == 1
        proxy.go_silent()
        with pytest.raises(Silent):
            list(listener.notifies(timeout=0.5))
        with pytest.raises(Silent, match="Another connection"):
            other.check()
    with connections.connect(proxy.url) as new:
        query = "SELECT FROM pg_stat_activity WHERE datname = current_database()"
        eventually(lambda: new.execute(query).rowcount == 1)


def test_a_session_that_is_cut_off_in_mid_statement_loses_its_locks(proxy, monkeypatch):
    """Its process never hears of the silence, as if it had died. Whoever waits for it ends it."""
    sooner = connections._END_STUCK_BLOCKERS.replace("'10s'", "'1s'")
    monkeypatch.setattr(connections, "_END_STUCK_BLOCKERS", sooner)
    old = connections.connect(proxy.url)
    old.pgconn.enter_pipeline_mode()
    old.pgconn.send_query_params(b"SELECT pg_advisory_xact_lock(7)", None)
    old.pgconn.send_flush_request()
    old.pgconn.flush()
    with connections.connect(proxy.url) as new:
        eventually(lambda: not new.execute(TRY_LOCK).rowcount)
        proxy.go_silent()
    old.close()
    with connections.connect(proxy.url) as new:
        assert not new.execute(TRY_LOCK).rowcount
        new.execute("SELECT pg_advisory_xact_lock(7)")


def test_a_large_write_may_take_longer_to_arrive_than_a_transaction_may_idle(proxy):
    proxy.bytes_a_second = 10 * 2**20
    with connections.connect(proxy.url) as database, database.transaction():
        database.execute("SET LOCAL idle_in_transaction_session_timeout = '1s'")
        large = bytes(20 * 2**20)
        assert in_a_batch(database, "SELECT length(%s::bytea)", [large]) == [(len(large),)]


def test_postgres_ends_a_statement_that_outlasts_the_limit(url, monkeypatch):
    monkeypatch.setenv("INTERLOCK_STATEMENT_SECONDS", "1")
    with connections.connect(url) as database, pytest.raises(psycopg.errors.QueryCanceled):
        database.execute("SELECT pg_sleep(60)")


def test_settings_in_the_address_are_kept(url):
    chosen = "&application_name=ours&options=-c%20idle_in_transaction_session_timeout%3D9s"
    with connections.connect(url + chosen) as database:
        assert database.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("9s",)
        assert database.execute("SHOW statement_timeout").fetchone() == ("1min",)
        assert database.execute("SHOW application_name").fetchone()[0].startswith("ours ")
