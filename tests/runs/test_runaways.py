"""Which runs are marked as likely runaways, and how lists show them."""

import re
import uuid
from datetime import timedelta

import pytest
from django.db.models.functions import Now

from interlock.accounts.people import create_token
from interlock.governance.calls import guard, journal
from interlock.models import Attempt, Run
from interlock.protocol.endings import Succeeded
from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Finish, Note, Said
from interlock.runs import progress, transcript
from tests.support import rows
from tests.support.spending import PRICES


def make(attempt, tool, argument=0, result="", key=None, status=EffectStatus.SUCCEEDED):
    started = guard.begin(attempt, rows.begin(key or uuid.uuid4().hex, tool, argument))
    fields = {"status": status, "result": ("null", b""), "result_digest": result}
    # Twice, as after an outage.
    for _ in range(2):
        journal.finish(attempt, Finish(effect_id=started.effect_id, **fields))


def signs(attempt):
    """The filter must agree with them."""
    found = progress.runaway_signs(Run.objects.get(pk=attempt.run_id))
    assert Run.objects.filter(progress.is_runaway(), pk=attempt.run_id).exists() == bool(found)
    return found


def runaway(person):
    attempt = rows.running(person)
    Run.objects.filter(pk=attempt.run_id).update(repeats=5)
    return str(attempt.run_id)


@pytest.mark.parametrize(("amounts", "is_marked"), [([7] * 5, True), (range(5), False)])
def test_a_loop_on_a_call_that_never_starts_is_marked(people, amounts, is_marked):
    attempt = rows.running(people.otto)
    Run.objects.update(step="model")

    def say(role, text="", calls=()):
        fields = {"key": uuid.uuid4().hex, "namespace": "", "name": "", "model": "", "role": role}
        said = Said(**fields, text=text, is_error=bool(text), tool_calls=list(calls))
        transcript.note(attempt, Note([[said]]))

    for amount in amounts:
        say("ai", calls=[{"id": uuid.uuid4().hex, "name": "pay", "args": {"amount": amount}}])
        say("tool", "The rule denies this call.")
    assert signs(attempt) == ["Made the same call 5 times"] * is_marked


def test_a_loop_of_edit_compile_and_read_is_not_marked(people):
    attempt = rows.running(people.otto)
    for number in range(15):
        make(attempt, "edit", number)
        make(attempt, "compile", result="1 error")
        make(attempt, "read", result="the same log")
        assert signs(attempt) == []


def test_polling_is_marked_while_its_result_stays_the_same(people):
    attempt = rows.running(people.otto)
    for result in [*"123456", *"666"]:
        make(attempt, "poll", result=result)
        assert signs(attempt) == []
    make(attempt, "poll", result="6")
    assert signs(attempt) == ["Made the same call 5 times"]
    make(attempt, "poll", result="7")
    assert signs(attempt) == []


def test_a_cycle_that_undoes_its_own_edit_is_marked(people):
    attempt = rows.running(people.otto)
    for _ in range(5):
        assert signs(attempt) == []
        for edit in 1, 2:
            make(attempt, "edit", edit)
            make(attempt, "compile", result=f"error {edit}", status=EffectStatus.FAILED)
    assert signs(attempt) == ["Went round the same 4 calls 5 times, with the same results"]
    rows.end(attempt, Succeeded({}))
    assert signs(attempt) == []


def test_the_tries_of_one_call_are_no_loop(people):
    attempt = rows.running(people.otto)
    for _ in range(6):
        guard.begin(attempt, call := rows.begin("one"))
        effect = attempt.run.effects.get(call_key=call.call_key)
        journal.finish(attempt, Finish(effect_id=str(effect.pk), status=EffectStatus.FAILED))
    assert (effect.tries, signs(attempt)) == (6, [])


@pytest.mark.parametrize(
    ("field", "below", "at"),
    [
        ("tool_calls", 149, 150),
        ("model_calls", 149, 150),
        ("tokens", 1_499_999, 1_500_000),
        ("active_time", 2000, 2700),
        ("cost", "1.49", "1.50"),
    ],
)
def test_three_quarters_of_any_budget_is_a_sign(people, field, below, at):
    rows.set_policy(f"{PRICES}[budgets]\ncost = 2")
    attempt = rows.running(people.otto)
    Run.objects.update(**{field: below})
    assert signs(attempt) == []
    Run.objects.update(**{field: at})
    assert signs(attempt) == [f"Used 75% of its {field} budget"]


def test_time_in_the_running_attempt_is_a_sign_unless_its_worker_was_silent(people):
    rows.set_policy('[budgets]\nactive_time = "10m"\ntool_calls = 0')
    attempt = rows.running(people.otto)
    Run.objects.update(status_at=Now() - timedelta(minutes=9))
    assert "of its active_time budget" in signs(attempt)[0]
    Attempt.objects.update(lease_expires_at=Now() - timedelta(minutes=8))
    assert signs(attempt) == []
    Run.objects.update(status_at=Now() - timedelta(minutes=11))
    assert signs(attempt) == ["In one step for 11 minutes"]


def test_runaways_come_first_once_with_a_count_and_a_filter(client, people):
    old, own = runaway(people.otto), runaway(people.quinn)
    others = [str(rows.queued(people.otto).pk) for _ in range(51)]

    def shown(query=""):
        page = client.get(f"/runs{query}").text
        count = re.search(r"(\d+) likely runaway", page)
        return count and int(count[1]), re.findall(r'<tr id="run-([^"]+)"', page)

    client.force_login(people.otto)
    count, first = shown()
    _, second = shown(re.search(r'href="([^"]+)">Next page', client.get("/runs").text)[1])
    assert (count, first[:2], sorted(first[2:] + second)) == (2, [own, old], sorted(others))
    assert shown("?runaway=true") == (2, [own, old])
    assert shown("?runaway=true&agent=broken") == (None, [])
    client.force_login(people.quinn)
    assert shown() == (1, [own])


def test_the_api_counts_and_filters_them(client, people):
    rows.queued(people.otto)
    marked = runaway(people.otto)
    headers = {"x-api-key": create_token("otto")}

    def listed(query):
        found = client.get(f"/api/v1/runs?{query}", headers=headers).json()
        return found["runaways"], [run["id"] == marked for run in found["items"]]

    assert listed("limit=1") == (1, [False])
    assert listed("runaway=true") == (1, [True])
    assert listed("runaway=false") == (1, [False])
    assert listed("status=queued") == (0, [False])
    metrics = client.get("/metrics", headers=headers).text
    assert 'interlock_likely_runaways{agent="billing"} 1.0' in metrics
