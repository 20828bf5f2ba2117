import uuid

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk.errors import ConflictError

from tests.support.console import Run

APPROVE, REJECT = ({"decisions": [{"type": type}]} for type in ("approve", "reject"))


@pytest.fixture
def config():
    return {"configurable": {"thread_id": str(uuid.uuid4())}}


@pytest.fixture
def remote(sdk):
    return RemoteGraph("batched", sync_client=sdk)


@pytest.fixture
def parent(remote):
    graph = StateGraph(MessagesState).add_node("billing", remote).add_edge(START, "billing")
    return graph.compile(checkpointer=InMemorySaver())


def test_it_pauses_reads_state_and_resumes(remote, config, bench, payment):
    [pause] = remote.invoke(payment, config)["__interrupt__"]
    state = remote.get_state(config)
    assert [each.id for each in state.interrupts] == [pause["id"]]
    assert len(list(remote.get_state_history(config))) == 3
    updates = list(remote.stream(Command(resume=APPROVE), config))
    assert updates[1]["tools"]["messages"][0]["content"] == "moved 5"
    assert (remote.get_state(config).next, bench.read()) == ((), ["moved 5"])


def test_inside_a_parent_graph_its_answers_are_decisions(sdk, parent, config, bench):
    paused = parent.invoke(bench.plan(*(bench.call("transfer", amount=n) for n in (1, 2))), config)
    with pytest.raises(ConflictError, match="with the interrupt's id"):
        parent.invoke(Command(resume=APPROVE), config)
    for answer in (REJECT, APPROVE):
        [pause] = paused["__interrupt__"]
        paused = parent.invoke(Command(resume={pause.id: answer}), config)
    assert (paused["messages"][-1].text, bench.read()) == ("All done.", ["moved 2"])
    legs = sdk.runs.list(config["configurable"]["thread_id"])
    assert len({leg["metadata"]["interlock_run_id"] for leg in legs}) == 1


def test_a_parent_goes_on_after_a_reviewer_has_decided_in_the_console(
    console, sdk, parent, config, bench, payment
):
    [pause] = parent.invoke(payment, config)["__interrupt__"]
    thread = config["configurable"]["thread_id"]
    Run(console, sdk.runs.list(thread)[0]["run_id"], thread).decide("approve")
    with pytest.raises(ConflictError, match="already approved by rosa"):
        parent.invoke(Command(resume={pause.id: REJECT}), config)
    done = parent.invoke(Command(resume={pause.id: APPROVE}), config)
    assert (done["messages"][-1].text, bench.read()) == ("All done.", ["moved 5"])
