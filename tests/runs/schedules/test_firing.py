import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test import Client

from interlock.accounts.people import change_person, create_token
from interlock.models import Agent, AuditEntry, Run, Schedule, Thread
from interlock.protocol.endings import Paused, Succeeded
from interlock.protocol.errors import Conflict, Forbidden, Invalid
from interlock.protocol.states import Role
from interlock.runs import lifecycle, stops
from interlock.runs.schedules import editing, firing, records
from interlock.runtime.worker import scheduler
from tests.support import rows

# It is never due by itself while the tests run.
RARELY = "0 0 * 2 MON#5"
NOON = datetime(2020, 6, 1, 12, tzinfo=UTC)


def scheduled(person, thread_id=None, **settings):
    settings = {"expression": RARELY, "input": rows.INPUT} | settings
    return editing.create(person=person, agent="billing", settings=settings, thread_id=thread_id)


def make_due(schedule, at=None):
    Schedule.objects.filter(pk=schedule.pk).update(due_at=at or records.now())
    schedule.refresh_from_db()


def fired(schedule):
    """Its next firing, made due now."""
    make_due(schedule)
    firing.fire(schedule.pk, schedule.due_at)
    schedule.refresh_from_db()
    return schedule.firings.latest("due_at")


def entries(action):
    return list(AuditEntry.objects.filter(action=action).order_by("seq"))


def test_a_firing_starts_a_run_for_its_author_and_says_so(people):
    schedule = scheduled(people.quinn, context={"key": "sk-1"}, metadata={"team": "a"})
    planned, first = schedule.due_at, fired(schedule)
    run = first.run
    assert (run.requester, run.input, run.context) == (people.quinn, rows.INPUT, {"key": "sk-1"})
    assert run.thread.metadata == {"team": "a", "cron_id": str(schedule.pk)}
    [created], [entry] = entries("run.created"), entries("schedule.fired")
    assert (created.actor, created.detail["via"]) == ("quinn", "schedule")
    assert created.detail["schedule_id"] == entry.detail["schedule_id"] == str(schedule.pk)
    assert (entry.run_id, entry.detail["due_at"]) == (run.pk, first.due_at.isoformat())
    assert schedule.due_at == planned
    assert "sk-1" not in str(list(AuditEntry.objects.values()))


def test_workers_that_look_at_once_fire_once(committed):
    schedule, together = scheduled(committed.quinn, overlap="allow"), threading.Barrier(4)
    make_due(schedule)

    def worker(_):
        together.wait()
        try:
            # The second is a worker that lost the answer to its commit.
            for _ in range(2):
                firing.fire(schedule.pk, schedule.due_at)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(worker, range(4)))
    assert (Run.objects.count(), len(entries("schedule.fired")), firing.due()) == (1, 1, [])


def test_one_schedule_that_fails_holds_up_no_other(committed, monkeypatch):
    lost, failing, sound = (scheduled(committed.quinn, input={"n": n}) for n in range(3))
    Schedule.objects.filter(pk=lost.pk).update(time_zone="Atlantis/Capital")
    real = lifecycle.start

    def start(**given):
        run = real(**given)
        assert given["input"] != failing.input
        return run

    monkeypatch.setattr(lifecycle, "start", start)
    for schedule in (lost, failing, sound):
        make_due(schedule)
    scheduler.fire_due()
    found = [(s.firings.get().outcome, rows.status(s)) for s in (lost, failing, sound)]
    assert found == [("failed", "paused"), ("failed", "active"), ("started", "active")]
    assert (Run.objects.count(), len(entries("schedule.failed")), firing.due()) == (1, 2, [])


def test_by_default_a_firing_is_skipped_while_the_last_run_is_unfinished(people):
    schedule = scheduled(people.quinn)
    run = fired(schedule).run
    attempt, _ = rows.claim(run)
    skipped = fired(schedule)
    assert (skipped.outcome, skipped.run, Thread.objects.count()) == ("skipped", None, 1)
    [entry] = entries("schedule.skipped")
    assert entry.detail["reason"] == f"Its earlier run {run.pk} is still running."
    rows.end(attempt, Succeeded({}))
    assert fired(schedule).outcome == "started"


@pytest.mark.parametrize(("overlap", "status"), [("allow", "waiting"), ("replace", "cancelled")])
def test_a_schedule_may_start_beside_its_last_run_or_replace_it(people, overlap, status):
    schedule, other = scheduled(people.quinn, overlap=overlap), rows.queued(people.quinn)
    run = rows.end(rows.claim(fired(schedule).run)[0], Paused([rows.call()]))
    assert fired(schedule).outcome == "started"
    assert (rows.status(run), rows.status(other)) == (status, "queued")


def test_a_firing_never_gets_round_a_review_on_its_thread(people):
    [review] = rows.waiting(people.quinn)
    schedule = scheduled(people.quinn, review.run.thread_id, overlap="replace")
    assert "waiting for a decision" in fired(schedule).reason
    assert rows.status(review) == "pending"
    lifecycle.cancel_run(person=people.quinn, run_id=review.run_id)
    assert fired(schedule).run.thread_id == review.run.thread_id


@pytest.mark.parametrize(
    ("expression", "late", "expected", "next_in"),
    [
        ("0 12 * * *", 59, [("started", 0, 1)], 1440),
        ("0 12 * * *", 61, [("missed", 0, 1)], 1440),
        ("*/10 * * * *", 185, [("missed", 0, 18), ("started", 180, 1)], 190),
        ("0 12 * * *", 2 * 1440 + 120, [("missed", 0, 3)], 3 * 1440),
        ("* * * * *", 500_000, [("missed", 0, 10_080), ("started", 500_000, 1)], 500_001),
    ],
)
def test_after_an_outage_only_the_latest_time_runs_if_it_is_recent(
    people, monkeypatch, expression, late, expected, next_in
):
    def minutes(moment):
        return (moment - NOON) / timedelta(minutes=1)

    schedule, now = scheduled(people.quinn, expression=expression), NOON + timedelta(minutes=late)
    monkeypatch.setattr(records, "now", lambda: now)
    make_due(schedule, NOON)
    while schedule.due_at <= now:
        firing.fire(schedule.pk, schedule.due_at)
        schedule.refresh_from_db()
    found = schedule.firings.order_by("due_at")
    assert [(each.outcome, minutes(each.due_at), each.times) for each in found] == expected
    assert minutes(schedule.due_at) == next_in
    recorded = [entry.detail["times"] for entry in entries("schedule.missed")]
    assert recorded == [times for outcome, _, times in expected if outcome == "missed"]


def test_a_schedule_ends_at_its_end_time(people):
    schedule = scheduled(people.quinn, end_at=records.now() + timedelta(hours=1))
    assert (fired(schedule).outcome, schedule.status) == ("started", "ended")
    with pytest.raises(Invalid, match="has passed"):
        scheduled(people.quinn, end_at=NOON)
    with pytest.raises(Invalid, match="too far off"):
        scheduled(people.quinn, end_at=datetime.fromisoformat("9999-12-31T23:59:59-10:00"))


@pytest.mark.parametrize("agent", ["billing", ""])
def test_under_the_stop_switch_firings_are_skipped_and_not_made_up(people, agent):
    schedule = scheduled(people.quinn)
    stops.engage(person=people.otto, agent=agent)
    assert "otto has stopped" in fired(schedule).reason
    stops.release(person=people.otto, agent=agent)
    assert (Run.objects.count(), Thread.objects.count(), firing.due()) == (0, 0, [])
    assert fired(schedule).outcome == "started"


def test_deactivating_its_author_pauses_it_until_they_resume_it(people):
    schedule = scheduled(people.quinn)
    change_person("quinn", active=False)
    change_person("quinn", active=True)
    [entry] = entries("schedule.paused")
    assert (rows.status(schedule), entry.detail["reason"]) == (
        "paused",
        "Its author, quinn, was deactivated.",
    )
    with pytest.raises(Forbidden):
        editing.change(person=people.otto, schedule_id=schedule.pk, settings={}, enabled=True)
    editing.change(person=people.quinn, schedule_id=schedule.pk, settings={}, enabled=True)
    assert rows.status(schedule) == "active"


def test_it_acts_with_the_roles_that_its_author_has_at_the_firing(people):
    on_others_thread = scheduled(people.otto, rows.queued(people.quinn).thread_id)
    on_new_threads = scheduled(people.otto, overlap="allow")
    change_person("otto", roles=[Role.REQUESTER])
    assert fired(on_others_thread).reason == "Its author, otto, may no longer use its thread."
    assert fired(on_new_threads).outcome == "started"
    change_person("otto", roles=[Role.REVIEWER])
    assert fired(on_new_threads).reason == "Its author, otto, may no longer start runs."
    assert (on_others_thread.status, on_new_threads.status) == ("paused", "paused")


def test_it_pauses_when_its_thread_is_gone(people):
    schedule = scheduled(people.quinn, rows.queued(people.quinn).thread_id)
    Thread.objects.update(pruned_at=NOON)
    assert (fired(schedule).outcome, schedule.status) == ("skipped", "paused")
    with pytest.raises(Conflict, match="is gone"):
        editing.change(person=people.quinn, schedule_id=schedule.pk, settings={}, enabled=True)


def test_an_operator_may_pause_and_resume_but_not_choose_what_runs(people):
    schedule = scheduled(people.quinn)

    def change(person, enabled=None, **settings):
        editing.change(person=person, schedule_id=schedule.pk, settings=settings, enabled=enabled)
        return rows.status(schedule)

    with pytest.raises(Forbidden, match="Only its author"):
        change(people.ana, input={"pay": "me"})
    assert [change(people.otto, False), change(people.otto, True)] == ["paused", "active"]
    change(people.quinn, False)
    with pytest.raises(Forbidden):
        change(people.otto, True)


@pytest.mark.parametrize(
    ("settings", "name"),
    [({"input": {"n": 1}}, "input"), ({"end_at": NOON.replace(year=2999)}, "end_time")],
)
def test_a_change_of_input_or_end_keeps_a_firing_that_is_due(people, settings, name):
    schedule = scheduled(people.quinn)
    make_due(schedule)
    for _ in range(2):
        editing.change(person=people.quinn, schedule_id=schedule.pk, settings=settings)
    assert firing.due() == [(schedule.pk, schedule.due_at)]
    assert [entry.detail["changed"] for entry in entries("schedule.changed")] == [[name]]


def test_the_trail_has_only_a_digest_of_an_attachment(people):
    picture = {"type": "image", "base64": "QUJD" * 1000, "mime_type": "image/png"}
    input = {"messages": [{"role": "user", "content": [picture]}]}
    run = fired(scheduled(people.quinn, input=input)).run
    assert rows.claim(run)[1].input == input
    assert "QUJDQUJD" not in str(list(AuditEntry.objects.values()))


def test_a_masked_value_in_its_input_stays_off_pages_and_the_trail(people):
    card = "4242987612345555"
    Agent.objects.update(masks={"transfer": ["card"]})
    input = {"messages": [{"role": "user", "content": f"Charge {card}"}]}
    schedule = scheduled(people.quinn, input=input, overlap="allow")
    attempt, _ = rows.claim(fired(schedule).run)
    Run.objects.update(masks={"transfer": ["card"]})
    rows.end(attempt, Paused([rows.call(args={"card": card})]))
    # It has a new thread, on which no call has yet shown what is secret.
    later = fired(schedule).run
    assert rows.claim(later)[1].input == input

    client = Client(headers={"x-api-key": create_token("ana")})
    client.force_login(people.ana)
    paths = ["/schedules", f"/schedules/{schedule.pk}", "/runs", f"/runs/{later.pk}"]
    paths += ["/api/v1/schedules", f"/langgraph/runs/crons/{schedule.pk}"]
    for path in paths:
        answer = client.get(path)
        assert (answer.status_code, card in answer.text) == (200, False), path
    assert card not in str(list(AuditEntry.objects.values()))
