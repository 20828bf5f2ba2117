"""The client, when the console or the way to it fails."""

import asyncio
import itertools
import socket
import uuid

import pytest

from interlock.client import ClientError, Unreachable, Unsettled
from tests.support.console import kill
from tests.support.outside_callers import FaultyProxy

DOWN, BUSY = (503, {"detail": "No database."}), (429, {"detail": "Too many."})
IDS = {"id": str(uuid.uuid4()), "run_id": str(uuid.uuid4())}
PROCEED = IDS | {"verdict": "proceed", "args": {"amount": 5}, "idempotency_key": "key"}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid, form):
    def pay(amount: int) -> str:
        paid.append(amount)
        return "receipt"

    async def apay(amount: int) -> str:
        return pay(amount)

    def call(client, amount=5, name="pay"):
        if form == "sync":
            return client.guard(name=name)(pay)(amount)
        return asyncio.run(client.guard(name=name)(apay)(amount))

    return call


def test_without_a_console_the_tool_does_not_run(connect, pay, paid):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = connect(f"http://127.0.0.1:{unheard.getsockname()[1]}", max_outage=0.1)
        with pytest.raises(Unreachable, match="pay has not run"):
            pay(client)
    assert paid == []


def test_a_wrong_address_is_not_taken_for_a_bad_request(console, connect, pay, paid):
    with pytest.raises(Unreachable, match="404, and not as Interlock does"):
        pay(connect(f"{console.url}/nowhere"))
    assert paid == []


def test_only_a_well_formed_proceed_runs_the_tool(console, connect, pay, paid):
    wrong = [(status, PROCEED) for status in (202, 302, 409, 500)]
    wrong += [(200, body) for body in ("<html>", [], {}, PROCEED | {"verdict": "PROCEED"})]
    for name in PROCEED:
        wrong += [
            (200, PROCEED | {name: None}),
            (200, {k: PROCEED[k] for k in PROCEED if k != name}),
        ]
    with FaultyProxy(console, calls=[*wrong, (200, PROCEED)], outcome=[(200, {})]) as proxy:
        client = connect(proxy.url, max_outage=0)
        for _ in wrong:
            with pytest.raises(ClientError):
                pay(client)
        assert paid == []
        assert pay(client) == "receipt"


@pytest.mark.parametrize("form", ["sync"])
def test_a_lost_proceed_is_never_run(console, connect, desk, pay, paid):
    with FaultyProxy(console, calls=["lose"]) as proxy, pytest.raises(Unsettled):
        pay(connect(proxy.url), name="hasty")
    assert (paid, desk.card()["kind"]) == ([], "unknown_outcome")


def test_asking_and_reporting_wait_out_trouble(console, connect, desk, pay, paid):
    with FaultyProxy(console, calls=[BUSY, DOWN], outcome=[DOWN, BUSY, "lose"]) as proxy:
        assert pay(connect(proxy.url)) == "receipt"
    assert (paid, desk.statuses()) == ([5], ["succeeded"])


def test_a_result_that_a_proxy_turns_away_is_reported_without_it(console, connect, desk, pay):
    with FaultyProxy(console, outcome=[(413, "Too large")]) as proxy:
        assert pay(connect(proxy.url)) == "receipt"
    assert desk.statuses() == ["succeeded"]


def test_a_report_that_never_arrives_does_not_hide_the_result(console, connect, pay, caplog):
    with FaultyProxy(console, outcome=itertools.repeat(DOWN)) as proxy:
        assert pay(connect(proxy.url, max_outage=0.1)) == "receipt"
    assert "was not reported" in caplog.text


@pytest.mark.parametrize("form", ["async"])
def test_a_waiting_call_survives_a_restart(console, connect, desk, later, pay, paid):
    result = later(pay, connect(timeout=180, max_outage=180), 70)
    desk.card()
    kill(console.part("web"))
    console.wait_until_ready()
    desk.decide("approve")
    assert (result.result(), paid) == ("receipt", [70])
