"""An error is not proof that nothing happened."""

import pytest


def wire(bench):
    return bench.call("wire", what="money")


@pytest.mark.parametrize("agent", ["agent", "any_error", "model_retries"])
def test_an_irreversible_call_is_not_tried_again_after_an_error_that_nobody_knows(
    talk, bench, agent
):
    run = talk.say(agent, *[wire(bench)] * (2 if agent == "model_retries" else 1))
    cards = run.cards()
    assert (bench.read(), run.effects()) == (["money"], [("wire", "unknown")])
    run.console.decide(cards[0], "happened", who="otto", message="found it")
    assert ("found it" in run.results()[-1], bench.read()) == (True, ["money"])


def test_it_is_tried_again_once_that_is_ruled_out(talk, bench):
    run = talk.say("agent", wire(bench))
    run.settle("did_not_happen")
    assert (run.results(), bench.read()) == (["receipt for money"], ["money"] * 2)


def test_the_agent_gets_such_an_error_and_an_operator_is_asked_afterwards(talk, bench):
    run = talk.say("model_retries", wire(bench))
    assert "code 4711" in run.results()[0]
    assert run.settle("happened")["tool"] == "wire"


def test_an_error_inside_a_command_is_a_failure(talk):
    run = talk.say("commands", talk.send("parcel", "error"))
    assert (run.results(), run.effects()) == (["closed"], [("send", "failed")])
