import pytest
from django.db import DatabaseError, connection

from interlock.actions import audit, reviews
from interlock.models import AuditEntry, Person, Thread
from interlock.protocol.states import Owner
from interlock.queries.audit import Verification, verify
from tests.support import rows


def sql(*statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)


@pytest.mark.parametrize(
    "before", ["SELECT", "SET LOCAL session_replication_role = replica"], ids=["plain", "replica"]
)
@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE interlock_auditentry SET actor = 'somebody'",
        "DELETE FROM interlock_auditentry",
        "TRUNCATE interlock_auditentry",
    ],
)
def test_the_database_refuses_to_change_the_trail(people, before, statement):
    with pytest.raises(DatabaseError, match="append-only"):
        sql(before, statement)


def test_entries_outlive_their_person_and_their_run(people):
    [review] = rows.waiting(people.otto)
    body = {"type": "edit", "args": {"amount": 5}, "message": "typo"}
    reviews.decide(person=people.rosa, review_id=review.pk, body=body)
    Person.objects.all().delete()
    Thread.objects.all().delete()
    entry = AuditEntry.objects.get(action="review.decided")
    assert (entry.actor, entry.owner, entry.run_id) == ("rosa", "human", review.run_id)
    assert [entry.detail[key] for key in ("proposed_args", "approved_args", "message")] == [
        {"amount": 900},
        {"amount": 5},
        "typo",
    ]
    assert verify() == Verification(AuditEntry.objects.count())


def test_values_that_jsonb_would_change_are_kept_exactly(people):
    args = {"z": "a\0b\ud800", "a": 1.0, "big": 10**30, "exp": 1e22}
    rows.waiting(people.otto, rows.call(args=args, tool="t\0", description="d\0"))
    stored = AuditEntry.objects.get(action="review.opened").detail["proposed_args"]
    assert repr(stored) == repr(args)
    assert verify().problem == ""


@pytest.mark.parametrize(
    ("tampering", "problem"),
    [
        ("UPDATE {} SET actor = 'x' WHERE seq = 3", "Entry 3 was changed."),
        ("UPDATE {} SET detail = '1' WHERE seq = 3", "The detail of entry 3 was changed."),
        ("DELETE FROM {} WHERE seq = 1", "Entry 1 is missing."),
    ],
)
def test_tampering_by_the_tables_owner_breaks_the_chain(people, tampering, problem):
    table = "interlock_auditentry"
    sql(f"ALTER TABLE {table} DISABLE TRIGGER append_only", tampering.format(table))
    assert verify().problem == problem


def test_an_entry_cannot_be_written_outside_its_changes_transaction(committed):
    with pytest.raises(RuntimeError, match="together"):
        audit.record("run.created", owner=Owner.HUMAN)
