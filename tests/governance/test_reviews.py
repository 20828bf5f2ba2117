import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import DatabaseError, connection

from interlock.audit import trail
from interlock.audit.verifying import verify
from interlock.governance.calls import guard, journal
from interlock.governance.reviews import deciding, stored_answers
from interlock.models import AuditEntry, Review
from interlock.protocol.errors import Conflict, Refusal
from interlock.protocol.states import EffectKind, EffectStatus
from interlock.protocol.verdicts import Proceed, Replay, Tell, Wait
from interlock.protocol.wire import Finish
from interlock.runs import lifecycle
from tests.support import rows


def decide(person, review, type, version=1, **more):
    body = {"type": type, **more}
    return deciding.decide(person=person, review_id=review.pk, body=body, version=version)


def resumed(people, type, **more):
    [review] = rows.waiting(people.otto)
    decide(people.rosa, review, type, **more)
    return rows.claim(review.run)[0]


def test_a_run_goes_on_when_its_last_card_is_decided(people):
    first, second = rows.waiting(people.otto, rows.call("a"), rows.call("b"))
    decide(people.rosa, second, "approve")
    assert rows.status(first.run) == "waiting"
    decide(people.remy, first, "reject", message="no")
    _, job = rows.claim(first.run)
    assert job.answers["interrupt-b"] == {"type": "approve"}
    assert job.answers["interrupt-a"]["message"].startswith("no\n\nThe tool was not executed.")


def test_after_a_redeploy_the_graph_must_ask_again_to_get_its_answer(people):
    [review] = rows.waiting(people.otto)
    decide(people.rosa, review, "approve")
    assert rows.claim(review.run, revision="r2")[1].answers is None
    same, other = rows.call(interrupt_id="new"), rows.call(args={"amount": 901})
    assert stored_answers.to_questions(review.run_id, [same]) == {"new": {"type": "approve"}}
    assert stored_answers.to_questions(review.run_id, [other]) == {}


def test_a_decision_on_another_version_is_refused(people):
    [review] = rows.waiting(people.otto)
    with pytest.raises(Conflict, match="version 2"):
        decide(people.rosa, review, "approve", version=2)


def test_the_database_refuses_to_change_a_decided_review(people):
    [review] = rows.waiting(people.otto)
    decide(people.rosa, review, "reject")
    with pytest.raises(DatabaseError):
        Review.objects.update(status="pending")


def test_a_decision_and_its_audit_entry_commit_together(people, monkeypatch):
    [review] = rows.waiting(people.otto)
    monkeypatch.setattr(trail, "AuditEntry", lambda **_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        decide(people.rosa, review, "approve")
    assert (rows.status(review), rows.status(review.run)) == ("pending", "waiting")


def at_once(*actions):
    barrier = threading.Barrier(len(actions))

    def attempt(action):
        barrier.wait()
        try:
            return action()
        except Refusal as refusal:
            return refusal
        finally:
            connection.close()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(attempt, actions))


def test_of_reviewers_at_once_exactly_one_wins_and_the_chain_holds(committed):
    cards = [rows.waiting(committed.otto)[0] for _ in range(4)]
    choices = [(committed.rosa, "approve"), (committed.remy, "reject")]
    outcomes = at_once(
        *(lambda p=p, c=card, t=t: decide(p, c, t) for card in cards for p, t in choices)
    )
    for pair in zip(outcomes[::2], outcomes[1::2], strict=True):
        won, lost = sorted(pair, key=lambda outcome: isinstance(outcome, Conflict))
        assert f"by {won.closed_by}" in lost.message
    assert AuditEntry.objects.filter(action="review.decided").count() == 4
    assert verify().problem == ""


def test_of_identical_irreversible_calls_from_two_connections_one_starts(committed):
    attempt = rows.running(committed.otto)
    twins = [rows.begin(f"twin {n}", kind=EffectKind.IRREVERSIBLE) for n in range(4)]
    verdicts = at_once(*(lambda call=call: guard.begin(attempt, call) for call in twins))
    assert sorted(type(verdict).__name__ for verdict in verdicts) == ["Proceed"] + ["Wait"] * 3


def test_a_cancel_racing_an_approval_leaves_the_run_cancelled(committed):
    for _ in range(5):
        [review] = rows.waiting(committed.otto)
        at_once(
            lambda r=review: decide(committed.rosa, r, "approve"),
            lambda r=review: lifecycle.cancel_run(person=committed.otto, run_id=r.run_id),
        )
        assert (rows.status(review.run), rows.claim(review.run)) == ("cancelled", None)


@pytest.mark.parametrize(
    ("type", "more", "told"),
    [
        ("reject", {"message": "too much"}, "too much"),
        ("respond", {"message": "paid by hand"}, "paid by hand"),
        ("edit", {"args": {"amount": 5}}, "not the arguments that the reviewer approved"),
    ],
)
def test_the_guard_refuses_a_call_that_was_not_approved_as_it_stands(people, type, more, told):
    attempt = resumed(people, type, **more)
    verdict = guard.begin(attempt, rows.begin(amount=900))
    assert isinstance(verdict, Tell)
    assert told in verdict.text
    assert not attempt.run.effects.exists()
    assert AuditEntry.objects.filter(action="call.refused").count() == 1


def test_an_approval_is_for_one_tool(people):
    assert isinstance(guard.begin(resumed(people, "approve"), rows.begin(tool="wipe")), Tell)


def test_an_approved_call_starts_once_and_is_then_replayed(people):
    attempt, call = resumed(people, "approve"), rows.begin()
    verdict = guard.begin(attempt, call)
    assert isinstance(verdict, Proceed)
    assert guard.begin(attempt, call) == verdict
    assert guard.begin(attempt, rows.begin()) == Wait()
    done = Finish(effect_id=verdict.effect_id, status=EffectStatus.SUCCEEDED, result=("json", b"1"))
    journal.finish(attempt, done)
    assert guard.begin(attempt, rows.begin()) == Replay(("json", b"1"))
