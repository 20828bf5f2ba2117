"""Writes that wait for the next round trip."""

# The order of several statements inside one transaction is what is tested.
# ruff: noqa: PT012

import uuid
from types import SimpleNamespace

import psycopg
import pytest
from django.db import DatabaseError, IntegrityError, OperationalError, connection, transaction

from interlock.database import prepared
from interlock.database.batches import Batch
from interlock.models import Thread


@prepared.query
def agent_of(thread_id: uuid.UUID):
    return Thread.objects.filter(pk=thread_id).values_list("agent", flat=True)


_add = prepared.Write(
    "INSERT INTO interlock_thread (id, agent, metadata) VALUES (%(id)s, %(agent)s, '{}')"
)


def add(**fields):
    _add(thread := Thread(**fields))
    return thread


def agents():
    return sorted(Thread.objects.values_list("agent", flat=True))


def elsewhere(statement, *params):
    with psycopg.connect(**connection.get_connection_params()) as other:
        other.execute(statement, params or None)


def test_a_write_is_seen_by_every_kind_of_read(committed):
    with transaction.atomic():
        add(agent="a")
        assert agents() == ["a"]
        assert agent_of(add(agent="b").pk) == ["b"]
        assert Thread.objects.get(pk=add(agent="c").pk).agent == "c"


def test_a_write_that_fails_at_the_commit_takes_the_others_along(committed):
    taken, told = add(agent="a"), []
    with pytest.raises(IntegrityError), transaction.atomic():
        add(agent="b")
        add(pk=taken.pk, agent="c")
        add(agent="d")
        transaction.on_commit(lambda: told.append(1))
    add(agent="e")
    assert (agents(), told) == (["a", "e"], [])


def test_a_rollback_drops_the_writes_that_were_waiting(committed):
    with pytest.raises(KeyError), transaction.atomic():
        add(agent="a")
        raise KeyError
    assert agents() == []


@pytest.mark.parametrize("error", [KeyError, IntegrityError])
def test_a_savepoint_drops_only_its_own_writes(committed, error):
    with transaction.atomic():
        first = add(agent="a")
        with pytest.raises(error), transaction.atomic():
            add(pk=first.pk, agent="b")
            if error is KeyError:
                raise KeyError
        add(agent="c")
    assert agents() == ["a", "c"]


def test_a_transaction_whose_first_statement_is_refused_goes_no_further(committed):
    with pytest.raises(DatabaseError), transaction.atomic():
        add(agent="a")
        with pytest.raises(DatabaseError):
            prepared.execute("SELECT no_such_column")
        add(agent="b")
    assert agents() == []


def test_a_connection_that_dies_before_the_commit_writes_nothing(committed):
    with pytest.raises(OperationalError), transaction.atomic():
        [(pid,)] = prepared.execute("SELECT pg_backend_pid()")
        add(agent="a")
        elsewhere("SELECT pg_terminate_backend(%s, 5000)", pid)
    connection.close()
    assert agents() == []


def test_more_than_a_socket_holds_goes_both_ways_in_one_batch(committed):
    large = bytes(range(256)) * 20_000
    batch = Batch.of(connection.cursor().connection)
    for mark in b"first", b"second", b"last":
        batch.execute("SELECT %s::bytea", [large + mark])
    # A batch gives its last statement's rows, which come behind all the others.
    assert batch.send() == [(large + b"last",)]


@pytest.mark.parametrize("statement", ["SELECT %s::text", "SELECT %s::text AS never_prepared"])
def test_a_process_that_freezes_while_it_sends_a_large_write_loses_its_locks(
    committed, monkeypatch, statement
):
    class Freezing:
        """libpq, which stalls once it has written the first piece of a large statement."""

        def __getattr__(self, name):
            return getattr(wire, name)

        def send_query_prepared(self, name, values, formats):
            wire.send_query_prepared(name, values, formats)
            if values and len(values[0]) > 10_000:
                elsewhere("SET lock_timeout = '20s'; SELECT pg_advisory_xact_lock(7)")
                freed.append(True)

    freed = []
    with pytest.raises(DatabaseError), transaction.atomic():
        prepared.execute("SELECT %s::text", ["x"])
        prepared.execute("SELECT pg_advisory_xact_lock(7)")
        prepared.execute("SET LOCAL idle_in_transaction_session_timeout = '1s'")
        prepared.later("SELECT %s::text", ["x"])
        prepared.later(statement, ["x" * 20_000])
        wire = connection.connection.pgconn
        stalling = SimpleNamespace(pgconn=Freezing(), wait=connection.connection.wait)
        monkeypatch.setattr(Batch.of(connection.connection), "_connection", stalling)
    connection.close()
    assert freed
