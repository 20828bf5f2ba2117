"""Takes a thread's checkpoints back to before a message. The later ones stay, as a dead branch."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.types import StateSnapshot

from interlock.protocol.wire import Rewind
from interlock.runtime.langgraph.loading.factories import Graph
from interlock.runtime.langgraph.persistence import checkpoints
from interlock.runtime.langgraph.streaming import transcript


async def rewind(graph: Graph, saver: BaseCheckpointSaver[Any], thread_id: str, to: Rewind) -> None:
    """Repeating it does no harm, since it goes by the history and not by the latest state."""
    root, *subgraphs = checkpoints.histories(graph, thread_id)
    last = await _last_without(graph, root[1], to)
    if last is None:
        raise LookupError("The thread was rewound to a message whose checkpoints are gone.")
    # An input checkpoint already holds the message, as the input that is about to be applied.
    is_input = (last.metadata or {}).get("source") == "input"
    await _restore(graph, saver, root[1], last.parent_config if is_input else last.config)
    for subgraph, config in subgraphs:
        earlier = [saved.config async for saved in saver.alist(config, before=last.config, limit=1)]
        await _restore(subgraph, saver, config, earlier[0] if earlier else None)


async def _last_without(graph: Graph, config: RunnableConfig, to: Rewind) -> StateSnapshot | None:
    history = graph.aget_state_history(config, filter={checkpoints.RUN_MARK: to.run_id})
    last = None
    for state in reversed([state async for state in history]):
        if last and to.message_key in transcript.messages_by_key(state.values):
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
