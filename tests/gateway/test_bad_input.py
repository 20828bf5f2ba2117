"""Each of these gets a clear refusal, and nothing runs."""

import json

import pytest

from tests.support.gateway import ACCEPT, Agent, request, result_of, said

LISTING = request("tools/list")


def refusal(answer):
    return answer.status_code, answer.json()["error"]["message"]


@pytest.mark.parametrize(
    ("who", "server", "headers", "status", "words"),
    [
        ("shop", "desk", {"authorization": ""}, 401, "No valid token"),
        ("shop", "desk", {"authorization": "Bearer ilk_made_up"}, 401, "No valid token"),
        ("ana", "desk", {}, 403, "a service's token"),
        ("stranger", "desk", {}, 403, "stranger may not use desk"),
        ("shop", "nowhere", {}, 404, "no MCP server 'nowhere'"),
        ("shop", "desk", {"origin": "https://example.com"}, 403, "another origin"),
        ("shop", "desk", {"origin": "null"}, 403, "another origin"),
        ("shop", "desk", {"host": "example.com"}, 400, "INTERLOCK_ALLOWED_HOSTS"),
    ],
)
def test_a_request_that_may_not_come_in(console, work, bench, who, server, headers, status, words):
    message = request("tools/call", name="work", arguments=work)
    found, text = refusal(Agent(console, who).post(server, message, **headers))
    assert (found, bench.read()) == (status, [])
    assert words in text


def test_the_consoles_own_origin_may(console, agent):
    assert result_of(agent.post("desk", LISTING, origin=console.url))["tools"]


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ("", 400, -32700),
        ('{"jsonrpc": "2.0", "id": 1, "id": 2, "method": "ping"}', 400, -32700),
        ('{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"a": NaN}}', 400, -32700),
        (json.dumps([LISTING]), 400, -32600),
        ('{"id": 1, "method": "ping"}', 400, -32600),
        ('{"jsonrpc": "2.0", "id": null, "method": "ping"}', 400, -32600),
        (json.dumps(request("ping", padding="x" * 2**20)), 413, -32600),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_message(console, agent, body, status, code):
    headers = ACCEPT | agent.headers | {"content-type": "application/json"}
    answer = console.http.post("/mcp/desk", content=body, headers=headers)
    assert (answer.status_code, answer.json()["error"]["code"]) == (status, code)


@pytest.mark.parametrize("params", [{}, {"name": 1}, {"name": "look", "arguments": [1]}])
def test_a_malformed_call(agent, params):
    assert '"code":-32602' in agent.post("desk", request("tools/call", **params)).text
    assert agent.runs() == []


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_an_address_without_a_server(console, agent, path):
    status, words = refusal(console.http.post(path, json=LISTING, headers=ACCEPT | agent.headers))
    assert (status, "/mcp/NAME" in words) == (404, True)


def test_only_post_is_served(console, agent):
    answer = console.http.get("/mcp/desk", headers=ACCEPT | agent.headers)
    assert (answer.status_code, answer.headers["allow"]) == (405, "POST")


def test_an_unknown_tool_and_bad_arguments_open_no_card(agent, work):
    answer = agent.post("desk", request("tools/call", name="steal", arguments={}))
    assert "has no tool 'steal'" in answer.text
    assert '"code":-32602' in answer.text
    result = agent.call("desk", "pay", amount="seven")
    assert result.is_error
    assert "args.amount: This must be a whole number." in said(result)
    assert "args.bench: This is required." in said(result)
    assert agent.runs() == []


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ("missing", "./no-such-program could not be started"),
        ("keyless", "needs the variable INTERLOCK_MCP_UNSET"),
        ("remote", "no connection could be made"),
    ],
)
def test_a_server_that_is_down(agent, work, server, words):
    assert words in agent.post(server, LISTING).text
    result = agent.call(server, "pay", amount=7, **work)
    assert (result.is_error, agent.runs()) == (True, [])
    assert words in said(result)


def test_one_pending_call_too_many(console, work):
    hasty = Agent(console, "hasty")
    assert "PENDING_APPROVAL" in said(hasty.call("brief", "pay", amount=1, **work))
    answer = hasty.post("brief", request("tools/call", name="pay", arguments={"amount": 2, **work}))
    status, words = refusal(answer)
    assert (status, answer.headers["retry-after"]) == (429, "10")
    assert "may have 1 calls waiting" in words
    assert len(hasty.run.cards()) == 1
