"""A requester reads all of their own thread, and gains no power over other people's runs on it."""

import pytest

from interlock.accounts.people import create_token
from interlock.governance.calls import guard
from interlock.protocol.endings import Paused, Succeeded
from interlock.protocol.wire import Note, Said
from interlock.runs import transcript
from tests.support import rows


@pytest.fixture
def runs(people):
    """quinn's run, and then otto's on the same thread, which waits. otto has another elsewhere."""
    own = rows.end(rows.running(people.quinn), Succeeded({}))
    attempt = rows.running(people.otto, own.thread_id)
    fields = {"key": "m", "namespace": "", "role": "human", "name": "", "model": ""}
    said = Said(**fields, text="Stepping in", is_error=False, tool_calls=[])
    transcript.note(attempt, Note([[said]]))
    guard.begin(attempt, rows.begin("paid", kind="read_only"))
    theirs = rows.end(attempt, Paused([rows.call(interrupt_id="0" * 32), rows.question()]))
    return own, theirs, rows.waiting(people.otto)[0].run


@pytest.fixture
def as_quinn(client, people):
    client.force_login(people.quinn)
    client.defaults["HTTP_X_API_KEY"] = create_token("quinn")
    return client


def test_pages_show_the_whole_thread(as_quinn, runs):
    own, theirs, elsewhere = runs
    listed = as_quinn.get("/runs").text
    assert [str(run.pk) in listed for run in runs] == [True, True, False]
    assert f"/runs/{theirs.pk}" in as_quinn.get(f"/runs/{own.pk}").text
    page = as_quinn.get(f"/runs/{theirs.pk}").text
    assert "Stepping in" in page
    assert "Cancel run" not in page
    assert 'name="chosen"' not in listed
    assert as_quinn.get(f"/runs/{elsewhere.pk}").status_code == 403


def test_both_apis_show_the_whole_thread(as_quinn, runs):
    own, theirs, elsewhere = runs
    ids = [str(own.pk), str(theirs.pk)]
    assert [run["id"] for run in as_quinn.get("/api/v1/runs").json()["items"]] == ids
    for what in "messages", "reviews", "effects":
        assert {each["run_id"] for each in as_quinn.get(f"/api/v1/{what}").json()["items"]} == {
            ids[1]
        }
    assert as_quinn.get(f"/api/v1/runs/{theirs.pk}").status_code == 200
    legs = as_quinn.get(f"/langgraph/threads/{own.thread_id}/runs").json()
    assert [leg["run_id"] for leg in legs] == ids[::-1]
    assert as_quinn.get(f"/langgraph/threads/{elsewhere.thread_id}/runs").status_code == 403


def test_reading_another_persons_run_gives_no_power_over_it(as_quinn, runs):
    theirs = runs[1]
    call, question = theirs.reviews.order_by("created_at")
    thread, answer = f"/langgraph/threads/{theirs.thread_id}", {"type": "respond", "value": 1}
    tries = {
        f"/api/v1/runs/{theirs.pk}/cancel": {},
        f"/api/v1/reviews/{call.pk}/decision": {"type": "approve"},
        f"/api/v1/reviews/{question.pk}/decision": answer,
        f"{thread}/runs/{theirs.pk}/cancel": {},
        f"{thread}/runs": {
            "assistant_id": "billing",
            "command": {"resume": {"0" * 32: {"type": "approve"}}},
        },
    }
    for path, body in tries.items():
        assert as_quinn.post(path, body, "application/json").status_code == 403, path
    assert as_quinn.post(f"/runs/{theirs.pk}/cancel").status_code == 403
    assert (rows.status(theirs), theirs.reviews.filter(status="pending").count()) == ("waiting", 2)
    assert str(question.pk) not in as_quinn.get("/").text
