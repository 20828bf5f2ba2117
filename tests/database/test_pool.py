"""What one user of a pooled connection leaves behind does not reach the next."""

import uuid

import pytest
from django.db import connection, transaction

from interlock.database import base, lanes
from interlock.database.lanes import Lane
from interlock.models import Thread


@pytest.fixture
def one_connection(committed):
    """Whoever asks the pool gets the same connection as the one before."""
    connection.close()
    with lanes.within(Lane(uuid.uuid4().hex, connections=1)):
        pool = connection.pool
        yield
        connection.close()
    pool.close()


@pytest.mark.parametrize("fresh_seconds", [0, 3600], ids=["checked", "unchecked"])
def test_a_connection_that_was_closed_in_a_transaction_serves_the_next_user(
    one_connection, monkeypatch, fresh_seconds
):
    monkeypatch.setattr(base, "_FRESH_SECONDS", fresh_seconds)
    with transaction.atomic():
        Thread.objects.create(agent="abandoned")
        first = connection.connection
        connection.close()
    Thread.objects.create(agent="next")
    assert connection.connection is first
    # The pool would roll back a write that had not been committed.
    connection.close()
    assert list(Thread.objects.values_list("agent", flat=True)) == ["next"]
