"""Takes a thread's checkpoints back to an earlier one. The later ones stay, as a dead branch."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.types import StateSnapshot

from interlock.protocol.wire import Job, Rewind
from interlock.runtime.langgraph.loading.factories import Graph
from interlock.runtime.langgraph.persistence import checkpoints
from interlock.runtime.langgraph.streaming import transcript

_GONE = "The thread was rewound to a place whose checkpoints are gone."


async def rewind(graph: Graph, saver: BaseCheckpointSaver[Any], job: Job, to: Rewind) -> None:
    """Repeating it does no harm, since it goes by the history and not by the latest state."""
    (_, root), *subgraphs = checkpoints.histories(graph, job.thread_id)
    if to.checkpoint_id:
        place = {**root["configurable"], "checkpoint_id": to.checkpoint_id}
        last: Any = await saver.aget_tuple({"configurable": place})
    else:
        last = await _last_without(graph, root, to)
    if last is None:
        raise LookupError(_GONE)
    # These come first, so that a later rewind to the root's copy finds them before it.
    for subgraph, config in subgraphs:
        earlier = [saved.config async for saved in saver.alist(config, before=last.config, limit=1)]
        await _restore(subgraph, saver, config, earlier[0] if earlier else None)
    if job.input is None:
        await _restore(graph, saver, root, last.config)
        await _adopt(saver, root, job.run_id, last.metadata)
        return
    # An input checkpoint already holds the message, as the input that is about to be applied.
    is_input = (last.metadata or {}).get("source") == "input"
    await _restore(graph, saver, root, last.parent_config if is_input else last.config)


async def _adopt(
    saver: BaseCheckpointSaver[Any], root: RunnableConfig, run_id: str, original: Any
) -> None:
    """Makes the copy this run's first checkpoint. With the original's metadata, a breakpoint
    there stops the graph again."""
    copy: Any = await saver.aget_tuple(root)
    mark = {checkpoints.RUN_MARK: run_id}
    parent = copy.parent_config or {"configurable": {**root["configurable"], "checkpoint_ns": ""}}
    metadata = original | copy.metadata | {"source": original["source"]} | mark
    await saver.aput({"configurable": parent["configurable"]}, copy.checkpoint, metadata, {})


async def _last_without(graph: Graph, config: RunnableConfig, to: Rewind) -> StateSnapshot | None:
    history = graph.aget_state_history(config, filter={checkpoints.RUN_MARK: to.run_id})
    last = None
    for state in reversed([state async for state in history]):
        if last and to.message_key in transcript.keys_in(state.values):
            break
        last = state
    return last


async def _restore(
    graph: Graph, saver: BaseCheckpointSaver[Any], head: RunnableConfig, to: RunnableConfig | None
) -> None:
    options = {"checkpoint_ns": "", **head["configurable"]}
    if to is None:
        await saver.aput({"configurable": options}, empty_checkpoint(), {"step": -1}, {})
        return
    options["checkpoint_id"] = to["configurable"]["checkpoint_id"]
    await graph.aupdate_state({"configurable": options}, None, as_node="__copy__")
