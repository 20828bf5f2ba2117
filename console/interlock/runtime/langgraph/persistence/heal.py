"""Readies a thread for a new run: it gets the truth about the run before, and nothing else."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Overwrite

from interlock.protocol.past_calls import Stored
from interlock.protocol.values import Json
from interlock.protocol.verdicts import Replay
from interlock.protocol.wire import Host, LostCall, LostCalls
from interlock.runtime.langgraph import histories, versions
from interlock.runtime.langgraph.guard import provider_calls, results
from interlock.runtime.langgraph.loading import own_code
from interlock.runtime.langgraph.loading.factories import Graph
from interlock.runtime.langgraph.persistence import checkpoints, leftovers, mending

# Where an `@entrypoint` keeps what it gets as `previous`.
_PREVIOUS = "__previous__"


async def heal(
    graph: Graph, thread_id: str, host: Host, input: Json, latest: CheckpointTuple
) -> Any:
    """Returns the input that is about to be sent, less any result that the record contradicts."""
    lost = await _lost_calls(graph, host, latest)
    coming = histories.channels_of(input)
    settled: dict[str, ToolMessage] = {}
    remembered: list[list[Any]] = []
    # The root graph comes last, since its lost calls may be in a subgraph's own history.
    for each, config in reversed(checkpoints.histories(graph, thread_id)):
        own_lost = lost if each is graph else []
        settled |= await _heal_one(each, config, host, coming, own_lost, remembered)
    cleaned = dict(coming)
    for name, value in coming.items():
        if isinstance(value, list):
            true = mending.without_false_results(value, settled)
            cleaned[name] = mending.without_late_results(true, remembered)
    return cleaned if isinstance(input, Mapping) else cleaned[histories.ROOT]


async def _lost_calls(graph: Graph, host: Host, saved: CheckpointTuple) -> list[LostCall]:
    """The calls of the step that was cut short, which no finished task has accounted for."""
    saver: Any = graph.checkpointer
    # An earlier try at healing has left checkpoints without the mark. A fork is a rewind.
    while checkpoints.RUN_MARK not in saved.metadata:
        if saved.metadata.get("source") == "fork" or saved.parent_config is None:
            return []
        saved = await saver.aget_tuple(saved.parent_config)
    finished = versions.finished_task_ids(saved.pending_writes or [])
    lost = host.ask(LostCalls(saved.checkpoint["id"]))
    return [call for call in lost if not any(task_id in call.namespace for task_id in finished)]


async def _heal_one(
    graph: Graph,
    config: RunnableConfig,
    host: Host,
    coming: Mapping[str, Any],
    lost: list[LostCall],
    remembered: list[list[Any]],
) -> dict[str, ToolMessage]:
    """`remembered` has the conversations that are healed already, and gets those of this graph."""
    state = await _cleared_state(graph, config)
    namespace = config["configurable"].get("checkpoint_ns", "")
    meant_for = {call.key: _keys_meant(graph, call) for call in lost}
    known_keys = own_code.keys_of_tool_nodes(graph).union(*meant_for.values())
    found = histories.histories_in(state, known_keys)
    conversations = {name: stored for name, stored in found.items() if name in graph.channels}
    for stored in conversations.values():
        lost = mending.missing_from(stored, lost)
    items = [item for value in coming.values() if isinstance(value, list) for item in value]
    arriving = [m for m in map(histories.as_message, items) if isinstance(m, BaseMessage)]
    # A result must follow its call at once, and the lost calls would come between them.
    offered = [] if lost else [m.tool_call_id for m in arriving if isinstance(m, ToolMessage)]

    changed: dict[str, Any] = {}
    settled: dict[str, ToolMessage] = {}
    restored = [c.known.result for c in lost if isinstance(c.known, Replay) and _shares(graph, c)]
    for place, (name, stored) in enumerate(conversations.items()):
        mended = mending.mend(stored, namespace, host, offered)
        settled |= mended.settled
        restored += mended.restored
        messages = _with_provider_calls_closed(mended, arriving)
        if own := [call for call in lost if place == 0 or name in meant_for[call.key]]:
            messages = mending.continued(messages, remembered)
            messages = mending.with_lost_calls(messages, mending.missing_from(messages, own))
        remembered.append(messages)
        if list(map(id, messages)) != list(map(id, stored)):
            changed[name] = histories.in_the_form_of(stored, messages)
    if changed:
        others = {n: value for n, value in state.items() if n not in conversations}
        await _write(graph, config, _updated(graph, others, restored, conversations) | changed)
    return settled


async def _cleared_state(graph: Graph, config: RunnableConfig) -> Mapping[str, Any]:
    snapshot = await leftovers.clear(graph, config)
    if _PREVIOUS not in graph.channels:
        return histories.channels_of(snapshot.values)
    saved = await leftovers.saver_of(graph, config).aget_tuple(config)
    return {_PREVIOUS: saved.checkpoint["channel_values"].get(_PREVIOUS) if saved else None}


def _with_provider_calls_closed(mended: mending.Mended, arriving: list[Any]) -> list[Any]:
    """An input with nothing but results carries the model's turn on, and so closes nothing."""
    if arriving and all(isinstance(message, ToolMessage) for message in arriving):
        return mended.messages
    return provider_calls.closed([*mended.messages, *arriving])[: len(mended.messages)]


def _shares(graph: Graph, call: LostCall) -> bool:
    """Whether it was made in a subgraph that is a node, whose state would have come back here."""
    node = graph.nodes.get(call.namespace.partition(":")[0])
    return node is not None and isinstance(node.bound, Pregel)


def _keys_meant(graph: Graph, call: LostCall) -> set[str]:
    """Where a subgraph that is a node would have left the call, for its own model to read."""
    if not _shares(graph, call):
        return set()
    return own_code.keys_of_tool_nodes(graph.nodes[call.namespace.partition(":")[0]].bound)


def _updated(
    graph: Graph, state: Mapping[str, Any], restored: list[Stored], skipped: Mapping[str, Any]
) -> dict[str, Any]:
    """The values that the restored results' commands give to the keys that are no conversation."""
    changed: dict[str, Any] = {}
    for name, update in (pair for result in restored for pair in results.updates_in(result)):
        if name in graph.channels and name not in skipped:
            channel: Any = graph.channels[name]
            channel = channel.copy()
            if name in changed or name in state:
                channel = channel.from_checkpoint(changed[name] if name in changed else state[name])
            channel.update([update])
            changed[name] = channel.get()
    return changed


async def _write(graph: Graph, config: RunnableConfig, changed: dict[str, Any]) -> None:
    """As input, because writing as a node would run that node's routers."""
    writes = {
        name: value if isinstance(graph.channels[name], LastValue) else Overwrite(value)
        for name, value in changed.items()
    }
    writer = graph.copy({"input_channels": list(writes), "auto_validate": False})
    await writer.aupdate_state(config, writes, as_node="__input__")
