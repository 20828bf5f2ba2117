"""Graphs in which something outlives a run, and could carry its yes into the next."""

import pickle
from pathlib import Path
from typing import TypedDict

from kit_tools import mark, until_released
from langgraph.cache.memory import InMemoryCache
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.types import CachePolicy, Command, interrupt


class Order(TypedDict, total=False):
    bench: str
    amount: int
    stock: str
    answer: str


def ask(state):
    return Command(goto="signed" if interrupt("Pay?") == "yes" else END)


def idle(state):
    return None


def check_stock(state):
    if state["stock"] == "slow":
        until_released(state["bench"])
    return Command(goto=END if state["stock"] == "none" else "in_stock")


def pay(state):
    mark(state["bench"], f"paid {state['amount']}")


def asking():
    graph = StateGraph(Order).add_node(ask, destinations=("signed",)).add_edge(START, "ask")
    graph.add_sequence([("fetch", idle), ("price", idle), check_stock]).add_edge(START, "fetch")
    return graph.add_node("signed", idle).add_node("in_stock", idle)


joined = asking().add_node(pay).add_edge(["signed", "in_stock"], "pay")
joined_late = asking().add_node(pay, defer=True).add_edge(["signed", "in_stock"], "pay")
deferred = asking().add_node(pay, defer=True).add_edge("signed", "pay")
_remembering = joined.compile(checkpointer=True)
joined_inside = StateGraph(Order).add_node("order", _remembering).add_edge(START, "order")


def pay_if_yes(state):
    if state["answer"] == "yes":
        pay(state)


class FileCache(InMemoryCache):
    """So that it does not matter which executor takes a run."""

    def __init__(self, config):
        super().__init__()
        self.file = Path(config["configurable"].get("bench", "nowhere"), "cache")
        if self.file.exists():
            self._cache = pickle.loads(self.file.read_bytes())

    def set(self, keys):
        super().set(keys)
        self.file.write_bytes(pickle.dumps(self._cache))


SAME_KEY = CachePolicy(key_func=lambda *_: "always")


def cached(config):
    graph = StateGraph(Order).add_node(pay_if_yes).add_edge(START, "look")
    graph.add_node("look", lambda s: mark(s["bench"], "", "looked") and None, cache_policy=SAME_KEY)
    graph.add_node("ask", lambda state: {"answer": interrupt("Pay?")}, cache_policy=SAME_KEY)
    graph.add_edge("look", "ask").add_edge("ask", "pay_if_yes")
    return graph.compile(cache=FileCache(config))


@task(cache_policy=SAME_KEY)
def ask_in_a_task():
    return interrupt("Pay?")


def cached_task(config):
    @entrypoint(cache=FileCache(config))
    def order(given):
        pay_if_yes(given | {"answer": ask_in_a_task().result()})

    return order
