"""Mends a thread's messages before a new run, so that every provider accepts them.

Providers want each tool call answered, once, straight after the message that made it.
"""

import uuid
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.constants import END
from langgraph.types import Overwrite, StateSnapshot
from pydantic import ValidationError

from interlock.graphs import binding, checkpoints, results
from interlock.graphs.factories import Graph
from interlock.protocol.values import Json
from interlock.protocol.wire import Host, Recall, Tell

_ROOT = "__root__"


async def heal(graph: Graph, thread_id: str, host: Host, input: Json) -> None:
    """`input` is what is about to be sent."""
    # An agent may end on a tool call on purpose, for its caller to answer.
    coming = map(_as_message, binding.messages_in(input))
    promised = {message.tool_call_id for message in coming if isinstance(message, ToolMessage)}
    for each, config in checkpoints.histories(graph, thread_id):
        await _heal_one(each, config, host, promised)


async def _readable_state(graph: Graph, config: RunnableConfig) -> StateSnapshot:
    """A Pydantic state is checked only once it is saved, so the step that spoilt it is undone."""
    try:
        return await graph.aget_state(config)
    except ValidationError:
        saver: Any = config["configurable"].get("__pregel_checkpointer", graph.checkpointer)
        parent = (await saver.aget_tuple(config)).parent_config
        if parent is None:
            raise
    before: RunnableConfig = {"configurable": config["configurable"] | parent["configurable"]}
    await graph.aget_state(before)
    await graph.aupdate_state(before, None, as_node="__copy__")
    return await graph.aget_state(config)


async def _without_tasks(graph: Graph, config: RunnableConfig) -> StateSnapshot:
    try:
        state = await _readable_state(graph, config)
        if not state.tasks:
            return state
        # A new input would drop the results of the tasks that did finish. This keeps them.
        await graph.aupdate_state(config, None, as_node=END)
    except Exception:
        # A channel refuses what a task wrote, as it did when that run failed. A copy of the
        # checkpoint has no pending writes.
        await graph.aupdate_state(config, None, as_node="__copy__")
        await graph.aupdate_state(config, None, as_node=END)
    return await graph.aget_state(config)


async def _heal_one(graph: Graph, config: RunnableConfig, host: Host, promised: set[str]) -> None:
    state = await _without_tasks(graph, config)
    namespace = config["configurable"].get("checkpoint_ns", "")
    channels = state.values if isinstance(state.values, Mapping) else {_ROOT: state.values}
    writes = {}
    for name, messages in channels.items():
        if name in graph.channels and isinstance(messages, list) and _is_history(name, messages):
            mended = _mend(messages, namespace, host, promised)
            if list(map(id, mended)) != list(map(id, messages)):
                plain = isinstance(graph.channels[name], LastValue)
                writes[name] = mended if plain else Overwrite(mended)
    if writes:
        # Written as input, because writing as a node would run that node's routers.
        writer = graph.copy({"input_channels": list(writes), "auto_validate": False})
        await writer.aupdate_state(config, writes, as_node="__input__")


def _is_history(name: str, items: list[Any]) -> bool:
    """Other lists may hold tool results without their calls, on purpose."""
    return name == "messages" or (
        any(isinstance(item, AIMessage) for item in items)
        and any(isinstance(item, BaseMessage) and item.type == "human" for item in items)
    )


def _mend(stored: list[Any], namespace: str, host: Host, promised: set[str]) -> list[Any]:
    messages = [_as_message(item) for item in stored]
    # A result belongs to the latest call with its id before it. One with no call is dropped.
    callers: dict[str, int] = {}
    found: dict[int, dict[str, Any]] = {}
    for index, message in enumerate(messages):
        callers |= dict.fromkeys(_calls(message), index)
        if isinstance(message, ToolMessage) and message.tool_call_id in callers:
            answers = found.setdefault(callers[message.tool_call_id], {})
            answers.setdefault(message.tool_call_id, stored[index])

    mended = []
    last = max((i for i, m in enumerate(messages) if not isinstance(m, ToolMessage)), default=0)
    for index, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            continue
        answers = found.get(index, {})
        mended += [stored[index], *answers.values()]
        for call_id, tool in _calls(message).items():
            if call_id not in answers and not (index == last and call_id in promised):
                key = binding.call_key(namespace, messages, index, call_id)
                mended.append(_truth(host, key, tool, call_id))
    return mended


def _calls(message: Any) -> dict[str, str]:
    if not isinstance(message, AIMessage):
        return {}
    # Providers are sent a call whose arguments did not parse too, and want it answered.
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return {call["id"]: call["name"] or "" for call in calls if call["id"] is not None}


def _truth(host: Host, key: str, tool: str, call_id: str) -> ToolMessage:
    known = host.ask(Recall(key))
    if isinstance(known, Tell):
        message = results.told(known, tool, call_id)
    else:
        message = results.healed(known.result, tool, call_id)
    message.id = message.id or str(uuid.uuid4())
    return message


def _as_message(item: Any) -> Any:
    """A reducer other than `add_messages` leaves dicts as they came."""
    if not isinstance(item, dict):
        return item
    try:
        return convert_to_messages([item])[0]
    except (ValueError, KeyError, TypeError, NotImplementedError):
        return item
