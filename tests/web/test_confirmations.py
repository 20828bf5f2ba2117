"""Rewind, compensate and the stop switch act on what their page showed, or show it again."""

import pytest

from interlock.governance.calls import guard, journal
from interlock.models import AuditEntry, Run, Stop
from interlock.protocol.endings import Succeeded
from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Finish, Note, Said
from interlock.runs import lifecycle, stops, transcript, undoing
from tests.support import rows
from tests.support.forms import form_with


def pay(person, amount, thread_id=None):
    """A run with one message and one payment."""
    attempt = rows.running(person, thread_id)
    fields = {"key": f"m{amount}", "namespace": "", "role": "human", "name": "", "model": ""}
    transcript.note(attempt, Note([[Said(**fields, text="Pay", is_error=False, tool_calls=[])]]))
    effect_id = guard.begin(attempt, rows.begin(f"call-{amount}", amount=amount)).effect_id
    done = Finish(effect_id=effect_id, status=EffectStatus.SUCCEEDED, result=("null", b""))
    journal.finish(attempt, done)
    return rows.end(attempt, Succeeded({}))


@pytest.fixture(autouse=True)
def operator(client, people):
    client.force_login(people.otto)


def test_a_rewind_lists_a_payment_that_was_made_after_its_page_opened(client, people):
    message = pay(people.otto, 111).messages.get()
    form = form_with("Take this thread back", client.get(f"/messages/{message.pk}/rewind"))
    pay(people.otto, 777, message.thread_id)
    again = form.send(client, reason="Wrong customer")
    message.refresh_from_db()
    assert (again.status_code, ">777<" in again.text, message.active) == (409, True, True)
    assert form_with("Take this thread back", again).send(client).status_code == 302
    detail = AuditEntry.objects.get(action="thread.rewound").detail
    assert (detail["reason"], len(detail["effects_not_undone"])) == ("Wrong customer", 2)


def test_a_compensation_shows_a_try_that_was_made_after_its_page_opened(client, people):
    effect = pay(people.otto, 111).effects.get()
    form = form_with("Undo this call", client.get(f"/effects/{effect.pk}/compensate"))
    theirs = undoing.compensate(person=people.ana, effect_id=effect.pk)
    lifecycle.cancel_run(person=people.ana, run_id=theirs.pk)
    again = form.send(client)
    assert (again.status_code, "ana asked for this" in again.text) == (409, True)
    assert Run.objects.filter(compensates=effect).count() == 1
    assert form_with("Undo this call", again).send(client).status_code == 302


def test_the_banner_names_what_is_stopped(client):
    client.post("/stop", {"agent": "billing"})
    page = client.get("/agents").text
    assert ("No run of billing starts" in page, "any agent" in page) == (True, False)
    client.post("/stop", {"agent": ""})
    assert "No run of any agent starts" in client.get("/agents").text


def test_a_second_stop_keeps_its_reason_once(client, people):
    for person, reason in [(people.otto, "Bad deploy"), (people.ana, "Fraud\0")] * 2:
        stops.engage(person=person, agent="billing", reason=reason)
    assert Stop.objects.get().reason == "Bad deploy\nana stopped it too. Fraud\\u0000"
    entries = AuditEntry.objects.filter(action="stop.engaged").order_by("seq")
    assert [(each.actor, each.detail["reason"][:5]) for each in entries] == [
        ("otto", "Bad d"),
        ("ana", "Fraud"),
    ]
    assert "ana stopped it too. Fraud" in client.get("/runs").text


@pytest.mark.parametrize("released_between", [False, True])
def test_an_old_banner_does_not_release_a_newer_stop(client, people, released_between):
    stops.engage(person=people.otto, agent="billing", reason="Bad deploy")
    form = form_with("Release", client.get("/runs"))
    if released_between:
        stops.release(person=people.ana, agent="billing")
    stops.engage(person=people.ana, agent="billing", reason="Fraud")
    again = form.send(client)
    assert (again.status_code, "Fraud" in again.text, Stop.objects.count()) == (409, True, 1)
    form_with("Release", again).send(client)
    assert not Stop.objects.exists()
