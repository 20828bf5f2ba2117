"""A state machine plays people and workers against the real actions, on real Postgres.

Its executor does only what the guard's verdicts allow, and keeps a ledger of what it did.
"""

import uuid
from collections import Counter
from contextlib import suppress

from django.db import transaction
from django.db.models.functions import Now
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from interlock.audit.verifying import verify
from interlock.governance.calls import call_history, guard, journal, refusals
from interlock.governance.reviews import deciding
from interlock.models import Attempt, AuditEntry, Effect, Message, Review, Run
from interlock.protocol import endings, verdicts, wire
from interlock.protocol.errors import Refusal
from interlock.protocol.states import ENDED, EffectKind, EffectStatus
from interlock.protocol.wire import Note
from interlock.runs import attempts, lifecycle, transcript, undoing
from interlock.runs.transitions import Stale
from tests.support import rows

picks = st.integers(0, 5)
decisions = st.sampled_from(["approve", "edit", "reject"])
troubles = st.sampled_from([None, "timeout", "lost", "crash before", "crash after"])


def pick(rows, index):
    rows = list(rows.order_by("created_at"))
    return rows[index % len(rows)] if rows else None


class Console(RuleBasedStateMachine):
    people = None
    seen = Counter()

    def __init__(self):
        super().__init__()
        rows.forget_seal()
        self.savepoint = transaction.savepoint()
        self.thread_id, self.attempt, self.zombies = None, None, []
        # By call key: the amount that the model proposed, and every payment that was made.
        self.proposed, self.ledger = {}, []
        self.message(1)

    def teardown(self):
        try:
            self.wind_down()
            assert verify().problem == ""
        finally:
            transaction.savepoint_rollback(self.savepoint)

    @initialize(trouble=troubles, type=decisions)
    def get_going(self, trouble, type):
        """Random steps alone would seldom get as far as a tool call."""
        self.work(None, gated=True)
        self.decide(0, type)
        self.work(trouble, gated=type != "reject")

    # People.

    @rule(amount=st.integers(1, 2))
    def message(self, amount):
        with suppress(Refusal):
            run = rows.queued(self.people.otto, self.thread_id)
            self.thread_id, self.proposed[str(run.pk)] = run.thread_id, amount

    @rule(index=picks, type=decisions)
    def decide(self, index, type):
        found = Review.objects.filter(status="pending").first() or pick(Review.objects, index)
        if found:
            with suppress(Refusal):
                body = self.truth_about(found) if found.effect else {"type": type}
                body |= {"args": {"amount": 7}} if body["type"] == "edit" else {}
                deciding.decide(person=self.people.ana, review_id=found.pk, body=body)
                assert found.is_pending
                self.seen[body["type"]] += 1
                self.deliver(0)

    def truth_about(self, card):
        paid = any(key == card.effect.call_key for key, _ in self.ledger)
        return {"type": "happened" if paid else "did_not_happen"}

    @rule(index=picks)
    def cancel(self, index):
        with suppress(Refusal):
            lifecycle.cancel_run(person=self.people.otto, run_id=pick(Run.objects, index).pk)

    @rule(index=picks)
    def rewind(self, index):
        if message := pick(Message.objects, index):
            before = list(Effect.objects.order_by("pk").values_list("status", "compensated"))
            with suppress(Refusal):
                undoing.rewind(person=self.people.otto, message_id=message.pk)
                self.seen["rewind"] += 1
            assert before == list(
                Effect.objects.order_by("pk").values_list("status", "compensated")
            )

    # Workers.

    @rule(index=picks)
    def deliver(self, index):
        """Any run's message, however often."""
        for run in (pick(Run.objects, index), pick(Run.objects.filter(status="queued"), 0)):
            if run and (claimed := rows.claim(run)):
                assert self.attempt is None
                self.attempt = claimed[0]

    @rule(trouble=troubles, gated=st.sampled_from([True, True, False]))
    def work(self, trouble, gated):
        """One attempt, to its end. The gate may have gone since the last one."""
        self.deliver(0)
        if self.attempt:
            self.end(self.execute(self.attempt, trouble, gated))

    def execute(self, attempt, trouble, gated):
        key = str(attempt.run_id)
        amount = self.proposed[key]
        said = dict.fromkeys(("namespace", "name", "text", "model"), "")
        note = wire.Said(**said, key=key, role="human", is_error=False, tool_calls=[])
        transcript.note(attempt, Note([[note]]))
        if gated:
            question = rows.call(key, args={"amount": amount})
            answers = refusals.answer(attempt, [question])
            if isinstance(answers, verdicts.Halt):
                return endings.Failed(answers.reason)
            if not answers:
                return endings.Paused([question])
            [answer] = answers.values()
            if answer["type"] == "reject":
                return endings.Succeeded(None)
            amount = answer.get("edited_action", {}).get("args", {}).get("amount", amount)
        while isinstance(verdict := self.begin(attempt, amount), verdicts.Proceed):
            assert Run.objects.get(pk=key).status == "running"
            if trouble not in ("lost", "crash before"):
                self.ledger.append((key, amount))
            if trouble and "crash" in trouble:
                return endings.Lost("It died.", crash=True)
            status = EffectStatus.UNKNOWN if trouble else EffectStatus.SUCCEEDED
            result = None if trouble else ("json", b"1")
            journal.finish(
                attempt, wire.Finish(effect_id=verdict.effect_id, status=status, result=result)
            )
        self.seen[type(verdict).__name__] += 1
        return (
            endings.Paused([], [verdict])
            if isinstance(verdict, verdicts.Held)
            else endings.Succeeded(None)
        )

    def begin(self, attempt, amount):
        call = rows.begin(str(attempt.run_id), amount=amount, kind=EffectKind.IRREVERSIBLE)
        doubtful = Effect.objects.filter(digest=call.digest, status="unknown").exists()
        verdict = guard.begin(attempt, call)
        assert not (doubtful and isinstance(verdict, verdicts.Proceed))
        return verdict

    def end(self, ending):
        if not attempts.end(self.attempt, ending, stop_confirmed=True, executor_alive=True):
            rows.end(self.attempt, ending)
        self.zombies.append(self.attempt)
        self.attempt = None

    @precondition(lambda self: self.attempt)
    @rule()
    def freeze(self):
        Attempt.objects.filter(pk=self.attempt.pk).update(lease_expires_at=Now())
        attempts.recover_lapsed()
        self.zombies.append(self.attempt)
        self.attempt = None

    @precondition(lambda self: self.zombies)
    @rule(index=picks)
    def wake_an_old_attempt(self, index):
        zombie, head = self.zombies[index % len(self.zombies)], AuditEntry.objects.count()
        with suppress(Stale):
            guard.begin(zombie, rows.begin(uuid.uuid4().hex))
            raise AssertionError("An old attempt got a verdict")
        rows.end(zombie, endings.Succeeded("late"))
        assert AuditEntry.objects.count() == head

    # The promises.

    @invariant()
    def what_was_decided_is_what_runs(self):
        decided = {review.call_key: review for review in Review.objects.filter(kind="tool_call")}
        for key, amount in self.ledger:
            # A gate that appears after its call has run asks too late to count.
            review, effect = decided.get(key), Effect.objects.get(call_key=key)
            if review and review.created_at < effect.created_at:
                assert review.decision_type in ("approve", "edit")
                assert review.approved_args == {"amount": amount}

    @invariant()
    def cancelled_means_stopped(self):
        assert not Attempt.objects.filter(run__status__in=ENDED, ended_at=None).exists()
        assert not Effect.objects.filter(run__status__in=ENDED, status="started").exists()

    @invariant()
    def no_effect_is_repeated(self):
        assert max(Counter(key for key, _ in self.ledger).values(), default=0) <= 1

    @invariant()
    def nothing_happens_off_the_record(self):
        entries = list(AuditEntry.objects.order_by("seq").values_list("run_id", "action"))
        for run_id, status in Run.objects.values_list("pk", "status"):
            changes = [a for r, a in entries if r == run_id and a[:4] == "run." and "_" not in a]
            assert changes[-1].replace("created", "queued") == f"run.{status}"
        actions = Counter(action for _, action in entries)
        assert actions["review.decided"] == Review.objects.filter(status="decided").count()
        assert actions["effect.started"] >= len(self.ledger)

    def wind_down(self):
        """A thread never breaks: once its cards are decided, a new message runs to its end."""
        for _ in range(100):
            if not Run.objects.exclude(status__in=ENDED).exists():
                break
            self.work(None, True)
            self.decide(0, "approve")
        last = rows.queued(self.people.otto, self.thread_id)
        self.proposed[str(last.pk)] = 99
        self.work(None, False)
        assert rows.status(last) == "succeeded"
        for key, _ in self.ledger:
            told = call_history.recall(self.thread_id, key)
            assert isinstance(told, verdicts.Replay) or "Outcome unknown" in told.text


def test_the_five_promises_hold_in_any_order_of_events(people):
    Console.people = people
    limits = settings(
        max_examples=40,
        stateful_step_count=20,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(2030)(Console), settings=limits)
    reached = {"approve", "edit", "reject", "happened", "did_not_happen", "rewind", "Held", "Tell"}
    assert reached <= set(Console.seen)
