"""What a contract says of a graph's gates and of its `@effect` functions."""

from types import ModuleType

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph

from interlock import effect
from interlock.models import Agent
from interlock.runtime.langgraph.loading import contract


@effect(kind="irreversible", compensate=lambda call: None)
def reserve_seat():
    """Holds a seat."""


@effect(kind="irreversible")
def print_ticket():
    pass


@effect(kind="irreversible")
def of_another_agent():
    pass


printer = ModuleType("printer")
printer.run = print_ticket


def _prepare():
    return [reserve_seat() for _ in range(2)]


def book(state):
    _prepare()
    printer.run()


@tool
@effect(kind="idempotent")
def sell() -> None:
    """Sells a seat."""
    reserve_seat()


def functions_of(graph):
    return {row["name"]: row["compensates"] for row in contract.outline(graph)["functions"]}


def selling(description):
    gate = {"allowed_decisions": ["approve"], "description": description}
    middleware = [HumanInTheLoopMiddleware({"sell": gate})]
    return create_agent(FakeListChatModel(responses=[""]), [sell], middleware=middleware)


def test_the_functions_that_nodes_tasks_and_tools_name_are_listed():
    nodes = StateGraph(dict).add_node(book).add_edge(START, "book").compile()
    assert functions_of(nodes) == {"print_ticket": False, "reserve_seat": True}
    assert functions_of(selling("")) == {"reserve_seat": True}
    prepare = task(_prepare)

    @entrypoint()
    def flow(given):
        return prepare().result()

    assert functions_of(flow) == {"reserve_seat": True}


def test_a_description_that_is_written_for_each_call_is_left_out():
    [row] = contract.tool_table(selling(lambda *given: "Of one call"))
    assert row["gate"]["description"] == ""


def test_the_page_has_a_gates_description_and_says_which_functions_last(client, people):
    nodes = StateGraph(dict).add_node(book).add_edge(START, "book").compile()
    tools = contract.tool_table(selling("Check the <fare>."))
    Agent.objects.filter(name="billing").update(tools=tools, outline=contract.outline(nodes))
    client.force_login(people.quinn)
    above, _, lasting = client.get("/agents/billing/contract").text.partition("cannot be undone")
    for words in ("Check the &lt;fare&gt;.", "Holds a seat.", "can be compensated"):
        assert words in above
    assert ("print_ticket" in lasting, "reserve_seat" in lasting) == (True, False)
