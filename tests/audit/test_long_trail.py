"""A page of a long trail reads only a part of it, however common the searched word is."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from interlock.audit import charts, decisions, text_index
from interlock.governance.reviews import deciding
from interlock.protocol.endings import Succeeded
from interlock.protocol.states import EffectStatus
from tests.audit.test_decisions import carry_out, verdicts
from tests.support import rows

# Postgres samples 30,000 rows. With fewer than that, its plans owe nothing to chance.
COPIES = 2500
# Each copy has ids of its own. Hashes do not matter to a search.
COPY = """
    INSERT INTO interlock_auditentry (
        seq, run_id, detail, version, at, action, owner, actor, agent, tool, decision,
        salt, detail_digest, previous_hash, hash
    )
    SELECT
        (SELECT max(seq) FROM interlock_auditentry) + row_number() OVER (ORDER BY n, seq),
        md5(n::text)::uuid,
        regexp_replace(detail, '[0-9a-f]{8}[0-9a-f-]{8,}', md5(n::text), 'g'),
        version, at, action, owner, actor, agent, tool, decision,
        salt, detail_digest, previous_hash, hash
    FROM generate_series(1, %s) AS n, interlock_auditentry WHERE run_id = %s ORDER BY n, seq
"""
RARE = ("marzipan", "edited", "failed", "remy", "amount marzipan")
ABSENT = ("liquorice", "rejected", "unknown")
COMMON = ("", "amount", "rosa", "approved", "succeeded")


def pay(people, who, status, **decision):
    [review] = rows.waiting(people.otto)
    deciding.decide(person=who, review_id=review.pk, body=decision)
    attempt = rows.claim(review.run)[0]
    carry_out(attempt, status, **decision.get("args", {}))
    return rows.end(attempt, Succeeded({}))


def rows_read(plan):
    own = 0
    if plan.get("Relation Name") == "interlock_auditentry":
        dropped = (count for name, count in plan.items() if name.startswith("Rows Removed"))
        own = (plan["Actual Rows"] + sum(dropped)) * plan["Actual Loops"]
    return own + sum(map(rows_read, plan.get("Plans", [])))


def most_read_by_a_query(client, path, words):
    with CaptureQueriesContext(connection) as queries:
        page = client.get(path, {"q": words})
    assert page.status_code == 200
    assert ("<tbody>" in page.text) == (words not in ABSENT), (path, words)
    counts = []
    with connection.cursor() as cursor:
        for sql in [query["sql"] for query in queries]:
            if '"interlock_auditentry"' in sql:
                cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}")
                counts.append(rows_read(cursor.fetchone()[0][0]["Plan"]))
    return max(counts)


@pytest.fixture
def long_trail(committed):
    """Its oldest payment is the only one that was edited, and the only one that failed."""
    edit = {"type": "edit", "args": {"amount": 5}, "message": "marzipan"}
    pay(committed, committed.remy, EffectStatus.FAILED, **edit)
    usual = pay(committed, committed.rosa, EffectStatus.SUCCEEDED, type="approve")
    with connection.cursor() as cursor:
        cursor.execute("DROP INDEX IF EXISTS audit_text")
        cursor.execute(COPY, [COPIES, usual.pk])
    assert text_index.create_if_possible()
    return committed


def test_no_search_reads_all_decisions(client, long_trail, monkeypatch):
    monkeypatch.setattr(charts, "MOST", 50)
    monkeypatch.setattr(decisions, "_FEW_RUNS", 50)
    client.force_login(long_trail.aldo)
    read = {
        (path, words): most_read_by_a_query(client, path, words)
        for path in ("/decisions", "/audit")
        for words in (*RARE, *ABSENT, *COMMON)
    }
    assert {search: count for search, count in read.items() if count > COPIES / 2} == {}


@pytest.mark.parametrize("few", [0, 1])
def test_a_verdict_or_an_outcome_is_found_whether_it_is_rare_or_common(people, monkeypatch, few):
    pay(people, people.remy, EffectStatus.FAILED, type="edit", args={"amount": 5})
    pay(people, people.rosa, EffectStatus.SUCCEEDED, type="approve")
    monkeypatch.setattr(decisions, "_FEW_RUNS", few)
    assert verdicts(decision="edit") == verdicts(q="failed") == ["edit"]
