import itertools
import uuid
from datetime import timedelta

import pytest
from django.db import DatabaseError, IntegrityError, transaction
from django.db.models.functions import Now

from interlock.governance.calls import guard
from interlock.models import Attempt, AuditEntry, Run, Thread, Worker
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.control import Catalogue
from interlock.protocol.endings import Lost, Paused, Succeeded
from interlock.protocol.errors import Conflict
from interlock.protocol.states import TRANSITIONS, Owner, RunStatus
from interlock.protocol.verdicts import Halt
from interlock.protocol.wire import Note, Save
from interlock.runs import attempts, lifecycle, transcript, workers
from interlock.runs.transitions import Stale
from tests.support import rows


def lapse(attempt):
    Attempt.objects.filter(pk=attempt.pk).update(lease_expires_at=Now())


def test_the_database_allows_exactly_the_listed_transitions(people):
    allowed = set()
    for old, new, owner in itertools.product(RunStatus, RunStatus, Owner):
        run = Run.objects.create(thread=Thread.objects.create(), status=old)
        try:
            with transaction.atomic():
                Run.objects.filter(pk=run.pk).update(status=new, status_owner=owner)
        except DatabaseError:
            continue
        allowed |= {(old, new, owner)} if old != new else set()
    assert allowed == {(*edge, owner) for edge, owners in TRANSITIONS.items() for owner in owners}


def test_the_database_allows_one_active_run_per_thread(people):
    run = rows.running(people.otto).run
    with pytest.raises(IntegrityError), transaction.atomic():
        Run.objects.create(thread=run.thread, status="waiting")


def test_no_run_is_queued_for_an_agent_that_every_remaining_worker_failed_to_load(people):
    broken = Catalogue([AgentInfo(name="billing", error="ImportError")], {}, [])
    workers.beat(uuid.uuid4(), name="w:2", catalogue=broken, ready=True, slots=1)
    workers.publish(broken.agents)
    assert rows.queued(people.otto).status == "queued"
    Worker.objects.filter(name="w:1").update(heartbeat_at=Now() - timedelta(minutes=6))
    with pytest.raises(Conflict, match=r"'billing' failed to load.*worker's log"):
        rows.queued(people.otto)


def test_a_duplicate_delivery_claims_nothing(people):
    run = rows.running(people.otto).run
    assert rows.claim(run) is None
    assert run.attempts.count() == 1


def test_messages_on_a_running_thread_are_claimed_in_order(people):
    first = rows.running(people.otto)
    second, third = (rows.queued(people.otto, first.run.thread_id) for _ in range(2))
    assert rows.claim(second) is None
    rows.end(first, Succeeded({}))
    assert rows.claim(third) is None
    assert rows.claim(second) is not None


def test_a_message_on_a_waiting_thread_is_refused(people):
    [review] = rows.waiting(people.otto)
    with pytest.raises(Conflict, match=str(review.run_id)):
        rows.queued(people.otto, review.run.thread_id)
    assert Run.objects.count() == 1


def test_a_cancelled_queued_run_is_never_claimed(people):
    run = lifecycle.cancel_run(person=people.otto, run_id=rows.queued(people.otto).pk)
    assert (run.status, run.stop_confirmed, rows.claim(run)) == ("cancelled", True, None)


def test_a_running_run_is_cancelled_once_and_only_after_its_executor_is_gone(people):
    attempt = rows.running(people.otto)
    for _ in range(2):
        lifecycle.cancel_run(person=people.otto, run_id=attempt.run_id, reason="runaway")
    assert isinstance(guard.begin(attempt, rows.begin()), Halt)
    pause = Paused([rows.call()])
    assert not attempts.end(attempt, pause, stop_confirmed=True, executor_alive=True)
    assert rows.status(attempt.run) == "cancelling"
    for _ in range(2):
        run = rows.end(attempt, pause)
    assert (run.status, run.stop_confirmed, run.reviews.count()) == ("cancelled", True, 0)
    entries = AuditEntry.objects.filter(run_id=run.pk).order_by("seq")[2:]
    assert [(entry.action, entry.owner, entry.actor) for entry in entries] == [
        ("run.cancel_requested", "human", "otto"),
        ("run.cancelling", "human", "otto"),
        ("run.cancelled", "executor", None),
    ]


def test_a_cancel_that_nobody_can_confirm_says_so(people):
    attempt = rows.running(people.otto)
    lifecycle.cancel_run(person=people.otto, run_id=attempt.run_id)
    attempts.recover_lapsed()
    assert rows.status(attempt.run) == "cancelling"
    lapse(attempt)
    attempts.recover_lapsed()
    assert (rows.status(attempt.run), attempt.run.stop_confirmed) == ("cancelled", False)
    assert AuditEntry.objects.get(action="run.cancelled").detail["stop_confirmed"] is False


def test_a_finished_run_cannot_be_cancelled(people):
    run = rows.end(rows.running(people.otto), Succeeded({}))
    with pytest.raises(Conflict, match="already succeeded"):
        lifecycle.cancel_run(person=people.otto, run_id=run.pk)


def test_an_attempt_that_lost_its_lease_can_write_nothing(people):
    old = rows.running(people.otto)
    lapse(old)
    assert attempts.renew([old.pk]) == {}
    attempts.recover_lapsed()
    new, job = rows.claim(old.run)
    assert (new.number, job.answers) == (2, None)
    with pytest.raises(Stale):
        guard.begin(old, rows.begin())
    rename = Save("UPDATE interlock_thread SET agent = %s", ("written late",))
    with pytest.raises(Stale):
        transcript.note(old, Note([], saves=[rename]))
    assert Thread.objects.get().agent == "billing"
    assert rows.end(old, Succeeded("late")).status == "running"


def test_only_crashes_count_against_a_run(people):
    run = rows.queued(people.otto)
    for crash in (True, False, False, True):
        assert rows.end(rows.claim(run)[0], Lost("Gone.", crash)).status == "queued"
    assert "3 times" in rows.end(rows.claim(run)[0], Lost("Gone.", crash=True)).error
