"""An outage is not charged to a run's time budget."""

import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from interlock.models import Attempt, Run
from interlock.protocol import clock
from interlock.runs import attempts, progress
from interlock.runs.run_list import get_run, list_runs
from interlock.runtime.worker.deadlines import Deadlines
from tests.support import rows

OUTAGE_SECONDS = 5


@pytest.fixture
def abandoned(people):
    """It worked for 10 of its 45 seconds, and nothing has been heard of it for a minute since."""
    rows.set_policy('[budgets]\nactive_time = "45s"')
    attempt, _ = rows.claim(rows.queued(people.otto))
    began = timezone.now() - timedelta(seconds=70)
    lease = began + timedelta(seconds=10) + clock.LEASE
    Attempt.objects.update(created_at=began, lease_expires_at=lease)
    Run.objects.update(status_at=began)
    return attempt.run


def test_a_lapsed_lease_is_charged_up_to_its_last_heartbeat(abandoned):
    attempts.recover_lapsed()
    assert (rows.status(abandoned), abandoned.active_time) == ("queued", 10 + clock.UNHEARD_SECONDS)


def test_pages_stop_counting_before_any_worker_has_noticed(people, abandoned):
    for run in get_run(people.otto, abandoned.pk), list_runs(people.otto).get():
        assert progress.spent(run)["active_time"] == 10 + clock.UNHEARD_SECONDS
        assert progress.runaway_signs(run) == []


def test_the_deadline_waits_out_an_outage_and_then_passes(monkeypatch):
    def work(seconds):
        for _ in range(seconds):
            machine.now += 1
            stopwatch.beat()

    machine = SimpleNamespace(now=0, monotonic=lambda: machine.now)
    monkeypatch.setattr(clock, "time", machine)
    stopwatch = clock.WorkClock()
    deadlines = Deadlines(Run(budgets={"active_time": 45}), stopwatch)
    work(10)
    machine.now += 60
    assert deadlines.passed() is None
    work(33)
    assert deadlines.passed() is None
    work(1)
    assert "active_time budget of 45s" in deadlines.passed().error


@pytest.mark.parametrize("part", ["worker", "postgres"])
def test_the_time_for_which_a_part_was_frozen_is_not_charged(console, bench, part):
    began = time.monotonic()
    run = console.start("slow_node", {"bench": str(bench.folder)})
    bench.pids()
    frozen = [console.part(part)]
    if part == "postgres":
        frozen += frozen[0].children()
    try:
        for process in frozen:
            process.suspend()
        time.sleep(OUTAGE_SECONDS)
    finally:
        for process in frozen:
            process.resume()
    bench.touch("release")
    assert run.ending() == "succeeded"
    forgiven = time.monotonic() - began - run["spent"]["active_time"]
    assert forgiven >= OUTAGE_SECONDS - clock.UNHEARD_SECONDS
