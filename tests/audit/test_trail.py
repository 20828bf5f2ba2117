import pytest
from django.db import DatabaseError, connection

from interlock.audit import signing, trail, verifying
from interlock.audit.verifying import verify
from interlock.governance.reviews import deciding
from interlock.models import AuditEntry, Person, Thread
from interlock.protocol.states import Owner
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
    deciding.decide(person=people.rosa, review_id=review.pk, body=body)
    Person.objects.all().delete()
    Thread.objects.all().delete()
    entry = AuditEntry.objects.get(action="review.decided")
    assert (entry.actor, entry.owner, entry.run_id) == ("rosa", "human", review.run_id)
    assert [entry.detail[key] for key in ("proposed_args", "approved_args", "message")] == [
        {"amount": 900},
        {"amount": 5},
        "typo",
    ]
    assert (verify().problem, verify().entries) == ("", AuditEntry.objects.count())


def test_values_that_jsonb_would_change_are_kept_exactly(people):
    args = {"z": "a\0b\ud800", "a": 1.0, "big": 10**30, "exp": 1e22}
    rows.waiting(people.otto, rows.call(args=args, tool="t\0", description="d\0"))
    stored = AuditEntry.objects.get(action="review.opened").detail["proposed_args"]
    assert repr(stored) == repr(args)
    assert verify().problem == ""


def tamper(statement):
    table = "interlock_auditentry"
    sql(f"ALTER TABLE {table} DISABLE TRIGGER append_only", statement.format(t=table))


@pytest.mark.parametrize(
    ("tampering", "problem"),
    [
        ("UPDATE {t} SET actor = 'x' WHERE seq IN (3, 5)", "Entry 3 was changed"),
        ("UPDATE {t} SET detail = '1' WHERE seq = 3", "The detail of entry 3 was changed"),
        ("UPDATE {t} SET detail = 'not json' WHERE seq = 3", "The detail of entry 3 was changed"),
        ("DELETE FROM {t} WHERE seq = 2", "Entry 2 is missing"),
        ("UPDATE {t} SET seq = 0 WHERE seq = 6", "Entry 0 was inserted"),
        (
            "UPDATE {t} SET seq = -seq WHERE seq IN (2, 3); "
            "UPDATE {t} SET seq = 5 + seq WHERE seq < 0",
            "Entry 2 was changed, moved",
        ),
        (
            "CREATE TEMP TABLE c AS TABLE {t} LIMIT 1; UPDATE c SET seq = 7; "
            "INSERT INTO {t} TABLE c",
            "Entry 7 was changed, moved or inserted",
        ),
    ],
)
def test_tampering_by_the_tables_owner_is_found_at_its_first_row(people, tampering, problem):
    tamper(tampering)
    assert verify().problem.startswith(problem)


@pytest.mark.parametrize("check", [verify, verifying.seal])
def test_the_seal_shows_a_cut_tail_and_then_a_rebuilt_chain(people, check):
    assert verifying.seal().entries == 6
    tamper("DELETE FROM {t} WHERE seq > 4")
    assert check().problem == "Entry 5 is missing: the seal goes up to 6."
    rows.waiting(people.otto)
    for _ in range(2):
        assert "Entry 6 is not the one that was sealed" in check().problem


def test_a_seal_that_the_key_did_not_sign_is_refused(people):
    verify()
    seal = signing.folder() / "seal.json"
    seal.write_text(seal.read_text().replace('"seq": 6', '"seq": 5'))
    assert "not signed with the audit key" in verify().problem


def test_an_entry_cannot_be_written_outside_its_changes_transaction(committed):
    with pytest.raises(RuntimeError, match="together"):
        trail.record("run.created", owner=Owner.HUMAN)
