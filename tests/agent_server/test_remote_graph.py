import uuid

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command, interrupt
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


def test_a_parent_that_streams_tools_hears_of_the_remote_calls(parent, config, payment):
    [pause] = parent.invoke(payment, config)["__interrupt__"]
    resume = Command(resume={pause.id: APPROVE})
    heard = [data for _, data in parent.stream(resume, config, stream_mode="tools", subgraphs=True)]
    assert [each["event"] for each in heard] == ["on_tool_start", "on_tool_end"]


def approve_all(parent, config, input):
    state = parent.invoke(input, config)
    for _ in range(5):
        for pause in state.get("__interrupt__", ()):
            state = parent.invoke(Command(resume={pause.id: APPROVE}), config)
    return state


def parent_of(*nodes):
    graph = StateGraph(MessagesState).add_sequence([(f"n{i}", n) for i, n in enumerate(nodes)])
    return graph.add_edge(START, "n0").compile(checkpointer=InMemorySaver())


def caller(remote, bench, *amounts, then=lambda: None):
    def node(state, config):
        for amount in amounts:
            [message] = bench.plan(bench.call("transfer", amount=amount))["messages"]
            remote.invoke({"messages": [message | {"id": str(uuid.uuid4())}]}, config)
        then()

    return node


def test_a_later_node_with_the_same_input_is_a_new_call(remote, config, bench):
    node = caller(remote, bench, 1)
    assert "__interrupt__" not in approve_all(parent_of(node, node), config, {"messages": []})
    assert bench.read() == ["moved 1"] * 2


def test_a_node_that_runs_again_gets_the_results_of_its_earlier_calls(sdk, remote, config, bench):
    node = caller(remote, bench, 1, 2, then=lambda: interrupt("And now?"))
    assert "__interrupt__" not in approve_all(parent_of(node), config, {"messages": []})
    legs = sdk.runs.list(config["configurable"]["thread_id"])
    assert len({leg["metadata"]["interlock_run_id"] for leg in legs}) == 2
    assert bench.read() == ["moved 1", "moved 2"]


def test_a_parent_may_have_several_remote_agents(sdk, remote, config, bench):
    other = RemoteGraph("fickle_batched", sync_client=sdk)
    parent = parent_of(caller(remote, bench, 1), caller(other, bench, 500))
    assert "__interrupt__" not in approve_all(parent, config, {"messages": []})
    assert bench.read() == ["moved 1", "moved 500"]
