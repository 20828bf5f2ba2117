from pathlib import Path

import pytest

from tests.support.console import is_running
from tests.support.consoles import project

agents = pytest.mark.parametrize("agent", ["by_factory", "at_import"])
pytestmark = pytest.mark.since("1.3", "langchain.mcp")


@pytest.fixture(scope="module")
def console(consoles):
    config = project("mcp_project")
    with consoles.own("mcp", config) as up:
        yield up


def test_a_servers_tools_are_listed_and_loading_leaves_no_server_running(console):
    for agent in console.api("GET", "agents")["items"]:
        assert [(tool["name"], bool(tool["gate"]), tool["kind"]) for tool in agent["tools"]] == [
            ("pay", True, "undeclared"),
            ("balance", False, "read_only"),
            ("statement", False, "undeclared"),
        ]
    running = [each.cmdline() for each in console.everything() if is_running(each.pid)]
    assert [words for words in running if Path(words[-1]).name == "mcp_bank.py"] == []


@agents
def test_its_tools_are_gated_checked_and_journalled(console, bench, agent):
    calls = [bench.call("balance"), *(bench.call("pay", amount=n) for n in (5, 6))]
    run = console.start(agent, bench.plan(*calls))
    args = run.card()["args"]
    run.decide("edit", status=422, args=args | {"amount": "lots"})
    run.decide("edit", args=args | {"amount": 4})
    run.decide("reject")
    assert (run.ending(), bench.read()) == ("succeeded", ["paid 4"])
    assert run.effects() == [("balance", "succeeded"), ("pay", "succeeded")]
    assert not is_running(bench.pids()[0])


@agents
def test_a_cancel_kills_the_server(console, bench, agent):
    run = console.start(agent, bench.plan(bench.call("pay", amount=5, then="hang")))
    run.decide("approve")
    [server] = bench.pids()
    run.cancel()
    assert (run.ending(), run["stop_confirmed"], is_running(server)) == ("cancelled", True, False)
    assert run.effects() == [("pay", "unknown")]


def test_a_server_that_dies_after_paying_leaves_the_outcome_unknown(console, bench):
    run = console.start("by_factory", bench.plan(bench.call("pay", amount=5, then="die")))
    run.decide("approve")
    run.settle("happened", message="seen at the bank")
    assert (run.results(), bench.read()) == (["seen at the bank"], ["paid 5"])


def test_an_elicitation_is_a_question_whose_answer_must_fit_the_servers_form(console, bench):
    run = console.start("by_factory", bench.plan(bench.call("statement")))

    def answer(status=None, **response):
        return run.decide("respond", status=status, value={"responses": {"where": response}})

    assert run.card()["value"]["requests"][0]["message"] == "Which branch?"
    assert set(answer(422, action="accept", content={"copies": 0})["fields"]) == {
        "value.responses.where.content.branch",
        "value.responses.where.content.copies",
    }
    answer(422, action="maybe")
    run.decide("respond", status=422, value={"responses": {}})
    answer(action="accept", content={"branch": "Oslo"})
    assert (run.ending(), bench.read()) == ("succeeded", ["accept {'branch': 'Oslo'}"])
