"""Graphs that lean on what a host gives them: a factory's call, the store, context and config."""

from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from kit_agents import gated
from kit_graphs import Work, chain
from kit_model import Planned
from kit_tools import mark
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt
from langgraph_sdk.runtime import ServerRuntime


def payer(currency):
    @tool
    def remit(bench: str, amount: int) -> str:
        """Pay, in the currency that the factory was given."""
        mark(bench, f"{amount} {currency}")
        return "sent"

    return create_agent(Planned(), [remit], middleware=[gated("batched", remit=True)])


def plain_factory(config: RunnableConfig, spare=1):
    return payer(config["configurable"].get("currency"))


async def async_factory(config):
    return payer(config["configurable"].get("currency"))


@contextmanager
def managed_factory(config):
    yield payer(config["configurable"].get("currency"))


@asynccontextmanager
async def async_managed_factory(runtime: ServerRuntime, config: RunnableConfig):
    context = runtime.execution_runtime.context if runtime.execution_runtime else {}
    yield payer(context.get("currency"))
    if "bench" in context:
        mark(context["bench"], "closed", "factory")
        raise RuntimeError("the clean-up is broken")


def needy_factory(config):
    return payer(config["configurable"]["currency"])


def empty_factory():
    return None


@dataclass
class Settings:
    user: str
    greeting: str = "hello"


def show_settings(state, runtime: Runtime[Settings], config: RunnableConfig):
    interrupt("Go on?")
    names = ("user", "langgraph_auth_user_id")
    given = [config["configurable"].get(name) for name in names]
    return {"result": [repr(runtime.context), *given, config.get("recursion_limit")]}


def count_blocking(state, runtime: Runtime):
    found = runtime.store.get(("visits",), state["bench"])
    runtime.store.put(("visits",), state["bench"], {"n": found.value["n"] + 1 if found else 1})


async def read_count(state, runtime: Runtime):
    interrupt("Go on?")
    return {"result": (await runtime.store.aget(("visits",), state["bench"])).value["n"]}


with_settings = StateGraph(Work, context_schema=Settings).add_node(show_settings)
with_settings.add_edge(START, "show_settings")
counting = chain(count_blocking, read_count, checkpointer=InMemorySaver(), store=InMemoryStore())
