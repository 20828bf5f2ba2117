"""Graphs that remember and recall, with an embedding that counts the words of three topics."""

import os
from typing import Any, TypedDict

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

TOPICS = ({"tea", "coffee", "drink"}, {"cat", "dog", "pet"}, {"oslo", "rome", "city"})


async def embed(texts):
    if "fail" in texts:
        raise RuntimeError("the model is down")
    if "die" in texts:
        os._exit(1)
    if "short" in texts:
        return [[1.0]]
    return [[len(topic & set(text.lower().split())) for topic in TOPICS] for text in texts]


class Memory(TypedDict, total=False):
    namespace: list[str]
    put: dict[str, Any]
    query: str
    found: list[Any]


def _found(items):
    return {"found": [[item.key, item.score and round(item.score, 2)] for item in items]}


def recall(state):
    store, namespace = get_store(), tuple(state["namespace"])
    for key, value in state.get("put", {}).items():
        store.put(namespace, key, value)
    return _found(store.search(namespace, query=state["query"]))


async def arecall(state):
    store, namespace = get_store(), tuple(state["namespace"])
    for key, value in state.get("put", {}).items():
        await store.aput(namespace, key, value)
    return _found(await store.asearch(namespace, query=state["query"]))


async def recall_on_the_loop(state):
    return recall(state)


@tool
def file_card(card: str) -> str:
    """Remember a card."""
    get_store().put(("cards",), "main", {"text": f"Pays for tea with {card}"})
    return "filed"


def propose(state):
    call = {"name": "file_card", "args": {"card": state["messages"][-1].content}, "id": "call-1"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


blocking, awaiting, mixing = (
    StateGraph(Memory).add_node("recall", node).add_edge(START, "recall")
    for node in (recall, arecall, recall_on_the_loop)
)
filing = StateGraph(MessagesState).add_sequence([propose, ("tools", ToolNode([file_card]))])
filing.add_edge(START, "propose")
