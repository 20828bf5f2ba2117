"""Callers that leave, runs that are cancelled, and servers and workers that are lost."""

import asyncio
import json
import re

import psutil
import pytest

from tests.support.console import eventually, is_running, kill
from tests.support.gateway import Agent, http_server, request, result_of, said, wait_until_served
from tests.support.outside import lose_token


def cancel_notice(id=1):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


def began(bench):
    """The processes of `work`. Its server may first have to start."""
    eventually(bench.read, 90)
    return bench.pids(2)


def session_of(agent):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    message = request("initialize", clientInfo={"name": "test", "version": "1"}, **hello)
    return {"mcp-session-id": agent.post("desk", message).headers["mcp-session-id"]}


def test_a_cancel_withdraws_its_own_clients_card_only(agent, work, bench):
    one, other = session_of(agent), session_of(agent)
    with (
        agent.connection("desk", "pay", one, amount=1, **work) as cancelled,
        agent.connection("desk", "pay", other, amount=2, **work) as kept,
    ):
        eventually(lambda: len(agent.run.cards()) == 2)
        assert agent.post("desk", cancel_notice(), **one).status_code == 202
        assert result_of(cancelled)["isError"]
        agent.run.decide("approve")
        assert not result_of(kept)["isError"]
    assert bench.read() == ["paid 2"]
    assert "call.withdrawn" in agent.run.actions()


def test_a_cancel_that_overtakes_its_request_still_holds(agent, work, bench):
    session = session_of(agent)
    agent.post("desk", cancel_notice(), **session)
    answer = agent.post("desk", request("tools/call", name="work", arguments=work), **session)
    assert "cancelled" in result_of(answer)["content"][0]["text"]
    assert (bench.read(), agent.runs()) == ([], [])


def test_nothing_runs_for_a_caller_that_has_hung_up_until_it_comes_back(agent, work, bench):
    async def give_up(client):
        call = asyncio.create_task(client.call_tool("pay", {"amount": 7, **work}))
        await asyncio.to_thread(lambda: agent.run.card())
        call.cancel()
        await asyncio.wait([call])

    agent.use("desk", give_up)
    eventually(agent.has_left)
    agent.run.decide("approve")
    assert not agent.call("desk", "look").is_error
    assert (bench.read(), agent.run.effects()) == ([], [("look", "succeeded")])
    assert said(agent.call("desk", "pay", amount=7, **work)) == "receipt for 7"


@pytest.mark.parametrize(("how", "words"), [("expired", "expired on"), ("revoked", "No valid")])
def test_nothing_runs_for_a_token_that_is_lost_while_its_caller_waits(
    console, agent, work, bench, how, words
):
    secret = console.command("token", "create", "shop").stdout.strip()
    headers = {"authorization": f"Bearer {secret}"}
    with agent.connection("desk", "pay", headers, amount=7, **work) as waiting:
        agent.run.card()
        lose_token(console, secret, how)
        agent.run.decide("approve")
        assert words in result_of(waiting)["content"][0]["text"]
    assert (bench.read(), agent.run.effects()) == ([], [])
    assert said(agent.call("desk", "pay", amount=7, **work)) == "receipt for 7"


def test_a_revoked_token_does_not_get_the_result_of_a_call_that_it_came_back_to(
    console, agent, work, bench
):
    secret = console.command("token", "create", "shop").stdout.strip()
    with agent.connection("desk", "work", **work):
        began(bench)
    eventually(agent.has_left)
    with agent.connection("desk", "work", {"authorization": f"Bearer {secret}"}, **work) as back:
        query = "SELECT 1 FROM interlock_gatewayrequest WHERE run_id = %s"
        eventually(lambda: len(console.sql(query, agent.run.id)) == 2, 90)
        lose_token(console, secret, "revoked")
        bench.touch("release")
        [told] = result_of(back)["content"]
    assert ("No valid token" in told["text"], "not executed" in told["text"]) == (True, False)
    assert (said(agent.call("desk", "work", **work)), bench.read()) == ("worked", ["began"])


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_caller_that_comes_back_gets_the_result_of_the_one_run(agent, work, bench, has_ended):
    with agent.connection("desk", "work", **work):
        began(bench)
    eventually(agent.has_left)
    if has_ended:
        bench.touch("release")
        eventually(lambda: agent.run.effects() == [("work", "succeeded")])
    again = agent.begin("desk", "work", **work)
    if not has_ended:
        query = "SELECT 1 FROM interlock_gatewayrequest WHERE run_id = %s"
        eventually(lambda: len(agent.console.sql(query, agent.run.id)) == 2, 90)
        bench.touch("release")
    assert (said(again.result()), bench.read()) == ("worked", ["began"])


def test_a_cancel_kills_one_calls_processes_and_no_others(console, agent, work, bench):
    neighbour, next_door = Agent(console), type(bench)(bench.folder / "next-door")
    spared = neighbour.begin("desk", "work", bench=str(next_door.folder))
    try:
        began(next_door)
        doomed = agent.begin("desk", "work", **work)
        pids = began(bench)
        agent.run.cancel()
        assert (agent.run.ending(), agent.run["stop_confirmed"]) == ("cancelled", True)
        assert not any(map(is_running, pids))
        assert "Outcome unknown" in said(doomed.result())
        assert agent.run.effects() == [("work", "unknown")]
    finally:
        next_door.touch("release")
    assert said(spared.result()) == "worked"
    assert "until an operator releases it" in said(agent.call("desk", "look"))


def test_the_stop_switch_kills_a_call_too(console, work, bench):
    agent = Agent(console, "hasty")
    call = agent.begin("desk", "work", **work)
    pids = began(bench)
    console.api("POST", "stops", "otto", json={"agent": "hasty", "reason": "Runaway."})
    try:
        assert (agent.run.ending(), agent.run["stop_confirmed"]) == ("cancelled", True)
        assert not any(map(is_running, pids))
        assert call.result().is_error
    finally:
        console.api("POST", "stops/release", "otto", json={"agent": "hasty"})


def test_a_server_that_died_while_idle_costs_no_call(agent):
    first = json.loads(said(agent.call("desk", "look")))["pid"]
    kill(psutil.Process(first))
    assert json.loads(said(agent.call("desk", "look")))["pid"] != first
    assert agent.run.effects() == [("look", "succeeded")] * 2


def test_a_cancel_answers_a_waiting_caller(agent, work, bench):
    call = agent.begin("desk", "pay", amount=7, **work)
    agent.run.card()
    agent.run.cancel()
    assert "Its run was cancelled" in said(call.result())
    assert bench.read() == []


def test_a_call_that_passes_its_timeout_is_killed_and_unknown(agent, work, bench):
    assert "Outcome unknown" in said(agent.call("desk", "dawdle", **work))
    assert agent.run.card()["kind"] == "unknown_outcome"
    eventually(lambda: not any(map(is_running, bench.read("pids"))))


def test_a_lost_answer_is_not_repeated_and_an_operator_settles_it(agent, work, bench):
    args = {"amount": 7, "then": "die", **work}
    call = agent.begin("desk", "pay", **args)
    agent.run.decide("approve")
    assert "it exited with status 3" in said(call.result())
    assert "Outcome unknown" in said(agent.call("desk", "pay", **args))
    agent.run.settle("happened", message="It is on the statement.")
    assert "ALREADY_EXECUTED" in said(agent.call("desk", "pay", **args))
    assert bench.read() == ["paid 7"]


@pytest.mark.parametrize("then", ["raise", -32602, -32603])
def test_no_error_proves_that_an_irreversible_call_did_not_happen(agent, work, bench, then):
    args = {"amount": 7, "then": then, **work}
    call = agent.begin("desk", "pay", **args)
    agent.run.decide("approve")
    assert call.result().is_error
    assert re.search("(?s)The bank timed out.*Outcome unknown", said(call.result()))
    assert "Outcome unknown" in said(agent.call("desk", "pay", **args))
    assert (bench.read(), agent.run.effects()) == (["paid 7"], [("pay", "unknown")])
    agent.run.settle("happened", message="It is on the statement.")
    assert "It is on the statement." in said(agent.call("desk", "pay", **args))
    assert bench.read() == ["paid 7"]


@pytest.mark.parametrize(
    ("then", "status"), [("raise", "failed"), (-32602, "failed"), (-32603, "unknown")]
)
def test_an_error_of_any_other_tool(agent, work, then, status):
    told = said(agent.call("desk", "tip", amount=7, then=then, **work))
    assert "The bank timed out." in told
    assert "not executed" not in told
    assert agent.run.effects() == [("tip", status)]


def test_an_http_server_gets_its_own_key_and_its_stop_is_never_confirmed(
    console, agent, work, bench, gateway_project
):
    with http_server(*gateway_project):
        headers = json.loads(said(agent.call("remote", "look")))["headers"]
        assert headers["authorization"] == "Bearer remote-key"
        assert console.tokens["shop"] not in str(headers)
        agent.call("remote", "pay", amount=7, **work)
        agent.run.decide("approve")
    assert "remote is not available" in said(agent.call("remote", "pay", amount=7, **work))
    with http_server(*gateway_project):
        assert said(agent.call("remote", "pay", amount=7, **work)) == "receipt for 7"
        call = agent.begin("remote", "work", **work)
        began(bench)
        agent.run.cancel()
        assert (agent.run.ending(), agent.run["stop_confirmed"]) == ("cancelled", False)
        assert "Outcome unknown" in said(call.result())
        bench.touch("release")
    assert bench.read() == ["paid 7", "began"]


def test_a_worker_that_shuts_down_lets_its_call_finish(console, agent, work, bench):
    worker = console.part("worker")
    with agent.connection("desk", "work", **work) as call:
        began(bench)
        worker.terminate()
        query = "SELECT 1 FROM interlock_worker WHERE name LIKE %s AND NOT ready"
        eventually(lambda: console.sql(query, f"%:{worker.pid}"))
        bench.touch("release")
        assert result_of(call)["structuredContent"] == {"result": "worked"}
    eventually(lambda: not is_running(worker.pid))
    wait_until_served(console)


def test_a_killed_worker_leaves_no_process_and_an_unknown_outcome(console, agent, work, bench):
    call = agent.begin("desk", "work", **work)
    pids = began(bench)
    kill(console.part("worker"))
    eventually(lambda: not any(map(is_running, pids)))
    # Instead of waiting for its lease to run out.
    lapse = "UPDATE interlock_gatewayrequest SET held_until = now() WHERE run_id = %s AND tries > 0"
    console.sql(lapse, agent.run.id)
    assert "The worker that had this call was lost" in said(call.result())
    wait_until_served(console)
    assert "Outcome unknown" in said(agent.call("desk", "work", **work))
    assert (agent.run.card()["kind"], bench.read()) == ("unknown_outcome", ["began"])
