from types import SimpleNamespace

import pytest

from interlock.accounts.people import create_token
from interlock.models import Run
from interlock.serving import rate_limit
from tests.support import rows

NEW = {"agent": "billing", "input": rows.INPUT}


@pytest.fixture
def clock(monkeypatch):
    stopped = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(rate_limit, "time", SimpleNamespace(monotonic=lambda: stopped.now))
    monkeypatch.setattr(rate_limit, "_whole_at", {})
    return stopped


@pytest.fixture
def caller(client, people):
    def of(who):
        headers = {"x-api-key": create_token(who)}

        def send(path, body=None):
            if body is None:
                return client.get(path, headers=headers)
            return client.post(path, body, "application/json", headers=headers)

        return send

    return of


def test_a_token_that_calls_too_fast_is_told_when_to_come_back(caller, settings, clock):
    settings.RATE_LIMIT = 2
    ana, otto = caller("ana"), caller("otto")
    assert [ana("/api/v1/runs").status_code for _ in range(5)] == [200] * 4 + [429]
    for refused in ana("/api/v1/runs", NEW), ana("/langgraph/threads", {}):
        assert (refused.status_code, refused["Retry-After"]) == (429, "1")
    assert not Run.objects.exists()
    assert otto("/api/v1/runs").status_code == 200
    clock.now += 1
    assert [ana("/api/v1/runs").status_code for _ in range(3)] == [200, 200, 429]


@pytest.mark.parametrize("bearer", ["a proxy's own", "changing-{}", "ilk_changing-{}"])
def test_the_allowance_is_the_tokens_whatever_else_is_sent(client, people, settings, clock, bearer):
    def statuses(who):
        key = {"x-api-key": create_token(who)}
        sent = [key | {"authorization": f"Bearer {bearer.format(who + n)}"} for n in "12345"]
        return [client.get("/api/v1/runs", headers=headers).status_code for headers in sent]

    settings.RATE_LIMIT = 2
    assert statuses("ana") == statuses("otto") == [200] * 4 + [429]


def test_a_full_queue_refuses_new_runs_until_it_has_room(caller, people, settings):
    settings.MAX_QUEUED = 2
    ana = caller("ana")
    first, _ = rows.queued(people.otto), rows.queued(people.otto)
    by_sdk = {"assistant_id": "billing", "input": rows.INPUT}
    for refused in ana("/api/v1/runs", NEW), ana("/langgraph/runs", by_sdk):
        assert (refused.status_code, refused["Retry-After"]) == (429, "5")
    assert Run.objects.count() == 2
    rows.claim(first)
    assert ana("/api/v1/runs", NEW).status_code == 201


def test_cancels_and_decisions_pass_both_limits(caller, people, settings, clock):
    [by_api] = rows.waiting(people.otto)
    [by_sdk] = rows.waiting(people.otto, rows.call(interrupt_id="a" * 32))
    unwanted = rows.queued(people.otto)
    settings.RATE_LIMIT = settings.MAX_QUEUED = 1
    ana = caller("ana")
    assert [ana("/api/v1/runs").status_code for _ in range(3)] == [200, 200, 429]
    assert ana(f"/api/v1/reviews/{by_api.pk}/decision", {"type": "approve"}).status_code == 200
    answer = {by_sdk.public_id: {"type": "approve"}}
    resume = {"assistant_id": "billing", "command": {"resume": answer}}
    resumed = ana(f"/langgraph/threads/{by_sdk.run.thread_id}/runs", resume)
    assert resumed.status_code == 200, resumed.text
    assert ana(f"/api/v1/runs/{unwanted.pk}/cancel", {}).json()["status"] == "cancelled"
    assert Run.objects.filter(status="queued").count() == 2
    for path in "stops", "stops/release":
        assert ana(f"/api/v1/{path}", {"agent": "billing"}).status_code in (200, 201)
