"""What a run's page says beside its steps."""

from datetime import timedelta

import pytest
from django.utils import timezone

from interlock.models import Attempt
from interlock.protocol.endings import Failed, Succeeded
from interlock.runs import lifecycle, undoing
from tests.support import rows
from tests.support.shapes import ASK_USER
from tests.support.steps import call, say


@pytest.fixture
def page(client, people):
    client.force_login(people.otto)
    return lambda run_id, query="": " ".join(client.get(f"/runs/{run_id}{query}").text.split())


def test_the_request_shows_once_whether_or_not_the_timeline_has_it(page, people):
    run = rows.queued(people.otto)
    assert page(run.pk).count("Pay the invoice") == 1
    attempt = rows.claim(run)[0]
    say(attempt, "asked", "Pay the invoice", role="human")
    call(attempt, 1)
    assert page(run.pk).count("Pay the invoice") == 1
    latest = page(run.pk, "?steps=2")
    assert (latest.count("Pay the invoice"), "Show earlier steps" in latest) == (1, True)


def test_a_question_keeps_its_words_once_its_card_has_gone(page, people):
    run = rows.waiting(people.otto, rows.question(ASK_USER))[0].run
    lifecycle.cancel_run(person=people.otto, run_id=run.pk)
    assert ("Which toppings?" in page(run.pk), "<article" in page(run.pk)) == (True, False)


def test_a_compensation_shows_its_outcome_on_the_run_that_it_was_for(page, people):
    attempt = rows.running(people.otto)
    call(attempt, 7)
    run = rows.end(attempt, Succeeded({}))
    first = undoing.compensate(person=people.otto, effect_id=run.effects.get().pk)
    assert "(7) that otto asked for is under way." in page(run.pk)
    rows.end(rows.claim(first)[0], Failed("The bank <refused>."))
    assert "asked for failed. The bank &lt;refused&gt;." in page(run.pk)
    undoing.compensate(person=people.ana, effect_id=run.effects.get().pk)
    assert "ana asked for is under way" in page(run.pk)
    assert "The bank" not in page(run.pk)
    run.effects.update(compensated=True)
    assert "The compensation" not in page(run.pk)


def test_a_cancel_says_when_the_worker_is_silent(page, people):
    run = lifecycle.cancel_run(person=people.otto, run_id=rows.running(people.otto).run_id)
    Attempt.objects.update(lease_expires_at=timezone.now() + timedelta(hours=1))
    assert "has not answered" not in page(run.pk)
    Attempt.objects.update(lease_expires_at=timezone.now())
    assert "has not answered since" in page(run.pk)
    assert "nobody can confirm that its processes have stopped" in page(run.pk)
