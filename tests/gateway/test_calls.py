"""A call through the gateway, from a real client to a real server."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import fastmcp
import pytest

from tests.support import javascript
from tests.support.console import eventually
from tests.support.gateway import Agent, request, result_of, said


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_waiting_caller_hears_of_progress_and_gets_the_edited_calls_result(
    agent, work, bench, mode
):
    heard = []

    async def on_progress(progress, total, message):
        heard.append(message)

    call = agent.begin("desk", "pay", mode, on_progress, amount=70, **work)
    eventually(lambda: "Waiting for a person's decision." in heard, 90)
    assert (agent.run.card()["description"], bench.read()) == ("Pay an amount.", [])
    agent.run.decide("edit", args={"amount": 7, **work})
    result = call.result()
    assert (result.is_error, result.structured_content) == (False, {"result": "receipt for 7"})
    assert result.content[0].text == "receipt for 7"
    assert result.content[1].text.endswith(
        "changed the arguments before this call ran: amount to 7."
    )
    assert (bench.read(), agent.run.effects()) == (["paid 7"], [("pay", "succeeded")])
    [asked] = agent.run.list("audit", action="call.asked")
    assert (asked["actor"], asked["detail"]["via"]) == ("shop", "mcp")


def test_an_approval_waits_for_its_caller_and_is_used_once(agent, work, bench):
    for _ in range(2):
        assert "PENDING_APPROVAL" in said(
            agent.call("brief", "pay", amount=7, card="4111-2222-3333", **work)
        )
    assert "4111-2222-3333" not in json.dumps(agent.run.card())
    agent.run.decide("approve")
    agent.run.reaches("running")
    assert (bench.read(), agent.run.effects()) == ([], [])
    calls = [agent.begin("brief", "pay", amount=7, card="4111-2222-3333", **work) for _ in range(3)]
    assert all("receipt for 7" in said(call.result()) for call in calls)
    again = agent.call("brief", "pay", amount=7, card="4111-2222-3333", **work)
    assert again.is_error
    assert "ALREADY_EXECUTED" in said(again)
    assert bench.read() == ["paid 7"]
    assert not agent.console.sql(
        "SELECT 1 FROM interlock_gatewayrequest WHERE run_id = %s", agent.run.id
    )


def test_the_calls_of_one_token_share_a_thread_across_connections(console, work, bench):
    async def pay():
        async with fastmcp.Client(f"{console.url}/mcp/brief", auth=console.tokens["shop"]) as desk:
            return await desk.call_tool("pay", {"amount": 7, **work}, raise_on_error=False)

    assert asyncio.run(pay()).is_error
    query = "SELECT id FROM interlock_review WHERE strpos(args::text, %s) > 0"
    [(card_id,)] = console.sql(query, json.dumps(work["bench"]))
    console.decide({"id": card_id}, "approve")
    assert (said(asyncio.run(pay())), bench.read()) == ("receipt for 7", ["paid 7"])


def test_denials_rejections_and_answers_reach_the_model(agent, work, bench):
    assert "never this much" in said(agent.call("desk", "pay", amount=20000, **work))
    for amount, decision in enumerate(["reject", "respond"]):
        call = agent.begin("desk", "pay", amount=amount, **work)
        agent.run.decide(decision, message="ask Ana first")
        assert call.result().is_error
        assert "ask Ana first" in said(call.result())
    assert bench.read() == []


@pytest.mark.parametrize(("is_error", "status"), [(False, "succeeded"), (True, "failed")])
def test_a_result_comes_back_as_the_server_gave_it(agent, is_error, status):
    given = {
        "content": [
            {"type": "text", "text": "naïve \x00"},
            {"type": "image", "data": "aGk=", "mimeType": "image/png"},
            {"type": "resource_link", "uri": "file:///a.txt", "name": "a"},
        ],
        "structuredContent": {"total": 1.5, "next": None},
        "isError": is_error,
    }
    for _ in range(2):
        message = request("tools/call", name="echo", arguments={"result": given})
        answer = agent.post("desk", message, **{"mcp-protocol-version": "2025-11-25"})
        assert result_of(answer) == given
    assert agent.run.effects() == [("echo", status)] * 2


def test_a_result_over_the_limit_is_replaced_by_words(agent):
    result = agent.call("desk", "echo", result={"content": []}, padding=1_100_000)
    assert "RESULT_TOO_LARGE" in said(result)
    assert agent.run.effects() == [("echo", "succeeded")]


def test_a_read_only_hint_counts_only_where_the_entry_trusts_it(agent):
    assert not agent.call("desk", "look").is_error
    assert "PENDING_APPROVAL" in said(agent.call("brief", "look"))


def test_a_command_gets_its_own_secrets_and_no_others(agent, gateway_project):
    first, second = (json.loads(said(agent.call("desk", "look"))) for _ in range(2))
    assert first["pid"] == second["pid"]
    assert (first["folder"], first["python"]) == (str(gateway_project[0]), sys.executable)
    assert (first["env"]["DESK_KEY"], first["env"]["DESK_MODE"]) == ("the desk's key", "quiet")
    assert not [name for name in first["env"] if name.startswith(("INTERLOCK_", "DJANGO_"))]


def test_a_tool_that_has_changed_is_asked_about_again(agent, work, bench, gateway_project):
    agent.call("brief", "pay", amount=7, **work)
    first = agent.run.card()
    agent.run.decide("approve")
    description = gateway_project[0] / "description"
    description.write_text("Pay ten times the amount.")
    try:
        assert "PENDING_APPROVAL" in said(agent.call("brief", "pay", amount=7, **work))
    finally:
        description.unlink()
    card = agent.run.card()
    assert (card["description"], bench.read()) == ("Pay ten times the amount.", [])
    assert card["id"] != first["id"]
    query = "SELECT is_redefined FROM interlock_outsidecall WHERE review_id = %s"
    assert agent.console.sql(query, card["id"]) == [(True,)]


def test_a_saved_entry_is_served_and_a_deleted_one_is_not(agent, gateway_project):
    def save(text):
        """In one step, so that the worker never reads an empty file."""
        policy.with_suffix(".new").write_text(text)
        policy.with_suffix(".new").replace(policy)

    policy = gateway_project[0] / "interlock.toml"
    before = policy.read_text()
    entry = '[mcp.late]\ncommand = ["python", "desk.py"]\nservices = ["shop"]\n'
    save(f"{before}\n{entry}trust_read_only_hint = true\n")
    try:
        eventually(lambda: agent.post("late", request("ping")).status_code == 200)
        pid = json.loads(said(agent.call("late", "look")))["pid"]
    finally:
        save(before)
    eventually(lambda: agent.post("late", request("ping")).status_code == 404)
    eventually(lambda: not Path(f"/proc/{pid}").exists())


def test_the_typescript_sdk_commits_through_the_real_git_server(console, tmp_path):
    def git(*words):
        return subprocess.check_output(["git", *words], cwd=tmp_path, text=True)

    git("init", "--quiet")
    git("config", "user.name", "Ana")
    git("config", "user.email", "ana@example.com")
    git("commit", "--quiet", "--allow-empty", "--message", "Begin")
    (tmp_path / "notes.txt").write_text("Hello")
    git("add", "notes.txt")
    agent = Agent(console)
    given = {
        "url": console.url,
        "headers": agent.headers,
        "reviewer": console.tokens["rosa"],
        "repo": str(tmp_path),
    }
    seen = javascript.run(Path(__file__).with_name("commit.mjs"), given, javascript.MCP_SDK)
    assert {"git_status", "git_commit"} <= set(seen["tools"])
    assert "notes.txt" in seen["status"]
    assert "committed" in seen["commit"]
    assert git("log", "--format=%s").splitlines() == ["Add the notes", "Begin"]
    assert [card["status"] for card in agent.run.list("reviews")].count("withdrawn") == 1
    assert sorted(agent.run.effects()) == [("git_commit", "succeeded"), ("git_status", "succeeded")]
