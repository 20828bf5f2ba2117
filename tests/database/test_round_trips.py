"""Writes that wait for the next round trip, and rows that are read ahead."""

# The order of several statements inside one transaction is what is tested.
# ruff: noqa: PT012

import uuid
from types import SimpleNamespace

import psycopg
import pytest
from django.db import DatabaseError, IntegrityError, OperationalError, connection, transaction
from django.db.models.functions import Now

from interlock.database import prepared
from interlock.database.batches import Batch
from interlock.governance.calls import budgets
from interlock.models import Run, Thread
from interlock.protocol.wire import Note, Spend
from interlock.runs import transcript
from tests.support import rows


@prepared.query
def agent_of(thread_id: uuid.UUID):
    return Thread.objects.filter(pk=thread_id).values_list("agent", flat=True)


def agents():
    return sorted(Thread.objects.values_list("agent", flat=True))


def elsewhere(statement, *params):
    with psycopg.connect(**connection.get_connection_params()) as other:
        other.execute(statement, params or None)


def test_a_write_is_seen_by_every_kind_of_read(committed):
    with transaction.atomic():
        thread = Thread.objects.create(agent="a")
        assert agents() == ["a"]
        thread.agent = "b"
        thread.save()
        assert agent_of(thread.pk) == ["b"]
        late = Thread.objects.create(agent="c")
        assert late.created_at == Thread.objects.get(agent="c").created_at


def test_a_write_that_fails_at_the_commit_takes_the_others_along(committed):
    taken, told = Thread.objects.create(agent="a"), []
    with pytest.raises(IntegrityError), transaction.atomic():
        Thread.objects.create(agent="b")
        Thread.objects.create(pk=taken.pk, agent="c")
        Thread.objects.create(agent="d")
        transaction.on_commit(lambda: told.append(1))
    Thread.objects.create(agent="e")
    assert (agents(), told) == (["a", "e"], [])


def test_a_rollback_drops_the_writes_that_were_waiting(committed):
    with pytest.raises(KeyError), transaction.atomic():
        Thread.objects.create(agent="a")
        raise KeyError
    assert agents() == []


@pytest.mark.parametrize("error", [KeyError, IntegrityError])
def test_a_savepoint_drops_only_its_own_writes(committed, error):
    with transaction.atomic():
        first = Thread.objects.create(agent="a")
        with pytest.raises(error), transaction.atomic():
            Thread.objects.create(pk=first.pk, agent="b")
            if error is KeyError:
                raise KeyError
        Thread.objects.create(agent="c")
    assert agents() == ["a", "c"]


def test_a_transaction_whose_first_statement_is_refused_goes_no_further(committed):
    with pytest.raises(DatabaseError), transaction.atomic():
        Thread.objects.create(agent="a")
        with pytest.raises(DatabaseError):
            prepared.execute("SELECT no_such_column")
        Thread.objects.create(agent="b")
    assert agents() == []


def test_a_connection_that_dies_before_the_commit_writes_nothing(committed):
    with pytest.raises(OperationalError), transaction.atomic():
        [(pid,)] = prepared.execute("SELECT pg_backend_pid()")
        Thread.objects.create(agent="a")
        elsewhere("SELECT pg_terminate_backend(%s, 5000)", pid)
    connection.close()
    assert agents() == []


def test_more_than_a_socket_holds_goes_both_ways_in_one_batch(committed):
    large, back = bytes(range(256)) * 20_000, []
    with transaction.atomic():
        for _ in range(3):
            prepared.later("SELECT %s::bytea", [large], back.extend)
    assert back == [(large,)] * 3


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
        stalling = SimpleNamespace(pgconn=Freezing())
        monkeypatch.setattr(Batch.of(connection.connection), "_connection", stalling)
    connection.close()
    assert freed


def test_a_value_that_is_set_later_is_not_replaced_by_the_answer_to_an_earlier_write(committed):
    with transaction.atomic():
        thread = Thread.objects.create(agent="a", pruned_at=Now())
        thread.pruned_at = None
        thread.save(update_fields=["pruned_at"])
    assert thread.pruned_at is Thread.objects.get().pruned_at is None


@pytest.mark.parametrize("by", ["save", "queryset", "lock", "commit"])
def test_what_was_read_ahead_does_not_outlive_a_change(committed, by):
    thread = Thread.objects.create(agent="old")
    with transaction.atomic():
        agent_of.soon(thread.pk)
        assert agent_of(thread.pk) == ["old"]
        if by == "save":
            thread.agent = "new"
            thread.save()
        elif by == "queryset":
            Thread.objects.update(agent="new")
        else:
            elsewhere("UPDATE interlock_thread SET agent = 'new'")
        if by == "lock":
            prepared.later("SELECT FROM interlock_thread FOR UPDATE")
        if by != "commit":
            assert agent_of(thread.pk) == ["new"]
    assert agent_of(thread.pk) == ["new"]


def test_tokens_are_counted_once_in_whatever_order_they_arrive(people):
    attempt = rows.running(people.otto)
    transcript.note(attempt, Note([], tokens=100))
    budgets.spend(attempt, Spend(model_calls=2, tokens=300, starting=True))
    for total in (200, 300, 350, 350):
        transcript.note(attempt, Note([], tokens=total))
    assert Run.objects.get().tokens == 350
