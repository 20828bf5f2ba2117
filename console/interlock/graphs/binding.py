"""Names a tool call, so that its review, its effect and its healing all mean the same one.

Call ids alone will not do: models reuse them across turns, and some send none.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt

from interlock.graphs import tools
from interlock.graphs.load import Graph
from interlock.protocol import interrupts, schemas, values
from interlock.protocol.interrupts import Question, Shape


class Unbindable(Exception):
    """A decision could hit the wrong call, so none is asked for."""


def call_key(namespace: str, messages: Sequence[Any], index: int, call_id: str) -> str:
    return values.digest([namespace, messages[index].id or index, call_id])[:32]


def messages_in(state: Any) -> list[Any]:
    found = state.get("messages") if isinstance(state, Mapping) else state
    return found if isinstance(found, list) else []


def task_namespace(config: RunnableConfig) -> str:
    return str((config.get("metadata") or {}).get("langgraph_checkpoint_ns", ""))


def graph_namespace(config: RunnableConfig) -> str:
    return task_namespace(config).rpartition("|")[0]


def key_of_running_call(config: RunnableConfig, call_id: str) -> str | None:
    """None unless the call is one of the latest AI message in the graph that runs it."""
    read = (config.get("configurable") or {}).get("__pregel_read")
    if read is None:
        return None
    channels = read.args[1]
    name = next((name for name in ("messages", "__root__") if name in channels), None)
    messages = messages_in(read(name)) if name else []
    index = _last_ai(messages)
    if index is None or [call["id"] for call in messages[index].tool_calls].count(call_id) != 1:
        return None
    return call_key(graph_namespace(config), messages, index, call_id)


def questions(graph: Graph, raised: Interrupt, namespace: str, state: Any) -> list[Question]:
    """`namespace` and `state` are those of the innermost graph that raised the interrupt."""
    value = values.plain(raised.value)
    found = interrupts.read(raised.id, value, values.plain(raised.response_schema))
    found = [dataclasses.replace(question, namespace=namespace) for question in found]
    if found[0].shape not in (Shape.BATCHED, Shape.PER_CALL):
        return found

    messages = messages_in(state)
    index = _last_ai(messages)
    calls = [] if index is None else messages[index].tool_calls
    ids = [call["id"] for call in calls]
    if not all(ids) or len(set(ids)) < len(ids):
        raise Unbindable(
            "The model sent tool calls with empty or repeated ids, so a decision could hit the "
            "wrong call. None was run. Use a model that gives each call its own id."
        )
    remaining = iter(calls)
    bound = []
    for question in found:
        if question.shape == Shape.PER_CALL:
            matches = (call for call in remaining if call["id"] == value.get("tool_call_id"))
        else:
            wanted = [question.tool, question.args]
            matches = (c for c in remaining if values.plain([c["name"], c["args"]]) == wanted)
        call = next(matches, None)
        schema = question.schema or tools.schema_named(question.tool, None if namespace else graph)
        key = call_key(namespace, messages, index, call["id"]) if call and index is not None else ""
        schema = schema or schemas.inferred(question.args or {})
        bound.append(dataclasses.replace(question, call_key=key, schema=schema))
    return bound


def _last_ai(messages: Sequence[BaseMessage]) -> int | None:
    backwards = reversed(range(len(messages)))
    return next((index for index in backwards if isinstance(messages[index], AIMessage)), None)
