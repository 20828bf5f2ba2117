import json

import pytest
from django.apps import apps
from django.db import DatabaseError, connection, transaction
from django.db.models import ForeignKey

from interlock.accounts.people import create_token
from interlock.audit import exporting, signing, trail, verifying
from interlock.audit.search import Filters
from interlock.governance.calls import guard
from interlock.governance.discussions import comments
from interlock.governance.reviews import deciding
from interlock.models import AuditEntry, Review, Thread
from interlock.protocol import chain, exports
from interlock.protocol.chain import Broken
from interlock.protocol.endings import Failed, Succeeded
from interlock.protocol.errors import Conflict, Invalid
from interlock.protocol.states import Owner
from interlock.runs import client_threads, erasure, holds, lifecycle, retention
from tests.support import rows, store_tables

SECRET = "Example Lane"
# What Postgres's JSON functions refuse, and what could be mistaken for it.
AWKWARD = f'{SECRET} \0 \ud800 \\u0000 \\ \x7f "rule":"x" 🏠'
RULE = 'Ünïcode 🏦 \\u0041 "quoted"'


@pytest.fixture(autouse=True)
def checkpoint_tables(db):
    store_tables.create()


def finished(people):
    """A thread whose one call was edited by rosa and approved by remy. Returns its review."""
    rows.set_policy(
        f"[[rules]]\nname = '{RULE}'\ntool = 'transfer'\nthen = 'review'\napprovals = 2"
    )
    [review] = rows.waiting(people.otto, rows.call(args={"amount": 900, "memo": AWKWARD}))
    comments.add(person=people.remy, review_id=review.pk, text=SECRET)
    edit = {"type": "edit", "args": {"amount": 5, "memo": SECRET}, "message": SECRET}
    deciding.decide(person=people.rosa, review_id=review.pk, body=edit)
    approval = {"type": "approve", "note": SECRET}
    deciding.decide(person=people.remy, review_id=review.pk, body=approval, version=2)
    rows.end(rows.claim(review.run)[0], Failed(error=SECRET, trace=SECRET))
    return Review.objects.get(pk=review.pk)


def erase(people, review):
    return erasure.erase(person=people.ana, thread_id=review.run.thread_id, reason="Asked for")


def export(people, **filters):
    return exporting.export(person=people.aldo, filters=Filters(**filters), format="jsonl")


def check(lines):
    return exports.check([line.encode() for line in lines], signing.key().public_key())


def sql(statement, *params):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(statement, params)


def tamper(assignments, seq):
    sql("SET CONSTRAINTS ALL IMMEDIATE")
    sql("ALTER TABLE interlock_auditentry DISABLE TRIGGER append_only")
    sql(f"UPDATE interlock_auditentry SET {assignments} WHERE seq = %s", seq)


def test_who_decided_what_and_when_stays_and_no_hash_changes(people):
    review, other = finished(people), finished(people)
    before = {entry.seq: entry for entry in AuditEntry.objects.all()}
    record = erase(people, review)

    for seq, entry in AuditEntry.objects.in_bulk(before).items():
        assert (entry.header, entry.hash) == (before[seq].header, before[seq].hash)
        if entry.run_id == review.run_id:
            assert (entry.erased_by, entry.salt, entry.damage) == (record.seq, "", "")
            assert entry.detail.items() <= before[seq].detail.items()
            assert SECRET not in json.dumps(entry.detail)
        else:
            assert entry.link == before[seq].link
    decided = AuditEntry.objects.get(run_id=review.run_id, action="review.decided")
    kept = [decided.detail[name] for name in ("approvers", "edited_by", "rules", "review_id")]
    assert kept == [["rosa", "remy"], "rosa", [RULE], str(review.pk)]
    erased = AuditEntry.objects.filter(erased_by=record.seq).values_list("seq", flat=True)
    assert set(record.detail["entries"]) == set(map(str, erased))
    assert (record.actor, record.detail["reason"]) == ("ana", "Asked for")
    after = Review.objects.get(pk=review.pk)
    assert (after.outcome_words, after.closed_at) == (review.outcome_words, review.closed_at)
    assert Review.objects.get(pk=other.pk).args["memo"] == AWKWARD


@pytest.mark.parametrize(("amount", "editor"), [(5, "rosa"), (900, None)])
def test_a_single_persons_edit_is_still_told_from_an_approval(people, amount, editor):
    [review] = rows.waiting(people.otto)
    body = {"type": "edit", "args": {"amount": amount}}
    deciding.decide(person=people.rosa, review_id=review.pk, body=body)
    rows.end(rows.claim(review.run)[0], Succeeded({}))
    erase(people, review)
    assert Review.objects.get(pk=review.pk).edited_by == editor


def test_the_chain_and_its_exports_verify_and_count_the_erased_entries(people):
    review = finished(people)
    verifying.seal()
    earlier = list(export(people))
    count = len(erase(people, review).detail["entries"])

    whole = verifying.verify()
    assert (whole.problem, whole.erased, verifying.seal().problem) == ("", count, "")
    later = list(export(people))
    assert (check(earlier).erased, check(later).erased) == (0, count)
    assert [json.loads(lines[0])["format"] for lines in (earlier, later)] == [1, 2]
    # A filter that leaves the erasure out would leave its entries unexplained.
    partial = list(export(people, action="review.decided"))
    assert (check(partial).entries, check(partial).erased) == (2, 1)


@pytest.mark.parametrize("filters", [{}, {"agent": "billing"}, {"action": "review.opened"}])
def test_an_export_verifies_if_the_erasure_comes_while_it_is_being_read(people, filters):
    first, second = finished(people), finished(people)
    lines = export(people, **filters)
    opening = next(lines)
    erase(people, second)
    erase(people, first)
    assert check([opening, *lines]).erased >= 2


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("detail = '{{}}', salt = ''", "was changed"),
        ("detail = '{{}}', salt = '', erased_by = 999999", "is missing, and no erasure names it"),
        ("detail = '{{}}', salt = '', erased_by = 1", "is missing, and no erasure names it"),
        ("detail = '{{}}', salt = '', erased_by = seq + 1", "is missing, and no erasure names it"),
        ("detail = '{{}}', salt = '', erased_by = {seq}", "is missing, and no erasure names it"),
    ],
)
def test_a_detail_that_is_missing_without_an_erasure_is_tampering(people, change, problem):
    review, record = finished(people), erase(people, finished(people))
    seq = AuditEntry.objects.get(run_id=review.run_id, action="review.decided").seq
    tamper(change.format(seq=record.seq), seq)
    said = f"The detail of entry {seq} {problem}."
    assert [verifying.verify().problem, verifying.seal().problem] == [said, said]
    assert AuditEntry.objects.get(seq=seq).damage == said
    with pytest.raises(Broken, match=said):
        check(export(people))


def test_what_an_erasure_has_left_cannot_be_changed_unseen(people):
    erase(people, finished(people))
    seq = AuditEntry.objects.get(action="review.decided").seq
    tamper("detail = replace(detail, 'remy', 'otto')", seq)
    said = f"The detail of entry {seq} was changed after its erasure."
    assert verifying.verify().problem == said
    with pytest.raises(Broken, match=said):
        check(export(people))


def test_an_erasure_does_not_cover_up_earlier_tampering(people):
    review = finished(people)
    tamper(
        "detail = replace(detail, '900', '9')", AuditEntry.objects.get(action="review.opened").seq
    )
    with pytest.raises(Conflict, match=r"was changed\. An erasure would hide that"):
        erase(people, review)
    assert Review.objects.get(pk=review.pk).args["memo"] == AWKWARD


def test_the_database_erases_only_what_an_erasure_names_of_its_own_thread(people):
    earlier, other = erase(people, finished(people)), finished(people)
    everything = {str(seq): "" for seq in AuditEntry.objects.values_list("seq", flat=True)}
    before = [entry.link for entry in AuditEntry.objects.order_by("seq")]
    for action, runs in (("run.created", [other.run_id]), (chain.ERASURE, [earlier.run_id])):
        forged = trail.record(
            action, owner=Owner.HUMAN, detail={"entries": everything, "run_ids": runs}
        )
        sql("SELECT interlock_erase_entries(%s)", forged.seq)
    assert [entry.link for entry in AuditEntry.objects.order_by("seq")[: len(before)]] == before
    with pytest.raises(DatabaseError, match="append-only"):
        sql("UPDATE interlock_auditentry SET detail = '{}'")


def test_a_thread_that_is_active_or_has_an_unsettled_effect_is_refused(people):
    def refusal(run):
        with pytest.raises(Conflict) as refused:
            erasure.erase(person=None, thread_id=run.thread_id, reason="Asked for")
        return refused.value.message

    assert "is queued" in refusal(rows.queued(people.otto))
    assert "is waiting" in refusal(rows.waiting(people.otto)[0].run)
    attempt = rows.running(people.otto)
    guard.begin(attempt, rows.begin())
    assert "is running" in refusal(attempt.run)
    rows.end(attempt, Failed(error="lost", trace=""))
    assert "unknown outcome" in refusal(attempt.run)
    assert not AuditEntry.objects.exclude(erased_by=None).exists()


def test_a_legal_hold_keeps_a_thread_from_erasure_pruning_and_deletion(people, client):
    review = finished(people)
    thread = {"thread_id": review.run.thread_id}
    holds.place(person=people.ana, reason="Case 7", **thread)
    with pytest.raises(Conflict, match="legal hold"):
        erase(people, review)
    with pytest.raises(Conflict, match="to be kept"):
        client_threads.delete(person=people.otto, **thread)
    assert retention.prune_batch(-1, owner=Owner.POLICY) == 0
    client.force_login(people.otto)
    assert "Case 7" not in client.get(f"/runs/{review.run_id}").text

    holds.release(person=people.ana, reason="Case closed", **thread)
    assert retention.prune_batch(-1, owner=Owner.POLICY) == 1
    erase(people, review)
    said = AuditEntry.objects.filter(action__in=["thread.held", "thread.released"]).order_by("seq")
    assert [entry.detail["reason"] for entry in said] == ["Case 7", "Case closed"]


def test_an_erasure_needs_a_reason_happens_once_and_ends_its_thread(people):
    review = finished(people)
    with pytest.raises(Invalid, match="Give a reason"):
        erasure.erase(person=None, thread_id=review.run.thread_id, reason=" ")
    erase(people, review)
    with pytest.raises(Conflict, match="erased already"):
        erase(people, review)
    with pytest.raises(Conflict, match="was erased"):
        lifecycle.start_run(
            person=people.otto, agent="billing", input=rows.INPUT, thread_id=review.run.thread_id
        )


def test_a_repeated_request_gets_no_erased_answer_and_is_not_carried_out(people, client):
    headers = {"x-api-key": create_token("otto"), "Idempotency-Key": "once"}
    body = {"agent": "billing", "input": {"messages": [{"role": "user", "content": SECRET}]}}

    def start():
        return client.post("/api/v1/runs", body, "application/json", headers=headers)

    run = start().json()
    lifecycle.cancel_run(person=people.otto, run_id=run["id"], reason=SECRET)
    erasure.erase(person=None, thread_id=run["thread_id"], reason="Asked for")
    assert (start().status_code, Thread.objects.count()) == (410, 1)
    assert "has since been erased" in start().json()["detail"]


def test_an_erased_card_says_so_and_takes_no_late_decision(people, client):
    review = finished(people)
    erase(people, review)
    client.force_login(people.remy)
    assert "has been erased" in client.get(f"/?review={review.pk}").text
    for form in ({"type": "approve"}, {"type": "edit", "arg.amount": "1"}, {"type": "reject"}):
        late = client.post(f"/reviews/{review.pk}/decision", form)
        assert late.status_code == 409
    edit = {"type": "edit", "args": {"amount": 1}}
    with pytest.raises(Conflict):
        deciding.decide(person=people.remy, review_id=review.pk, body=edit)
    assert Review.objects.get(pk=review.pk).decision_args is None


def test_an_erased_thread_takes_no_more_metadata(people):
    thread_id = erase(people, finished(people)).facts["thread_id"]
    with pytest.raises(Conflict, match="was erased"):
        client_threads.update(person=people.otto, thread_id=thread_id, metadata={"to": SECRET})
    assert Thread.objects.get(pk=thread_id).metadata == {}


def test_the_pages_of_an_erased_question_open(people, client):
    [review] = rows.waiting(people.otto, rows.question(SECRET))
    answer = {"type": "respond", "value": SECRET}
    deciding.decide(person=people.rosa, review_id=review.pk, body=answer)
    rows.end(rows.claim(review.run)[0], Succeeded(output=None))
    erase(people, review)
    client.force_login(people.ana)
    paths = [f"/?review={review.pk}", f"/threads/{review.run.thread_id}", f"/runs/{review.run_id}"]
    paths += ["/decisions", *(f"/audit/{entry.seq}" for entry in AuditEntry.objects.all())]
    for path in paths:
        page = client.get(path)
        assert (page.status_code, SECRET in page.text) == (200, False), path
    assert "<b>Question</b>" in client.get(paths[1]).text


def test_each_table_that_belongs_to_a_thread_has_been_thought_of():
    """A new one may hold content. Make `runs/erasure.py` cover it, and then name it here."""
    emptied = """Attachment Batch CardPart Comment Delivery Message Piece Preview Proposal Ruling
        Secret Step"""
    blanked = "Attempt Effect Firing Leg OutsideCall Review Run Sighting Thread Vote"
    without_content = "Grant Handover LegalHold RunUsage Showing Veto"

    def belongs(model, seen=()):
        parents = {f.related_model for f in model._meta.fields if isinstance(f, ForeignKey)}
        return model is Thread or any(belongs(p, (*seen, model)) for p in parents - {*seen})

    models = apps.get_app_config("interlock").get_models()
    found = {model.__name__ for model in models if belongs(model)}
    assert found == set(f"{emptied} {blanked} {without_content}".split())
