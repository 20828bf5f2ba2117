"""Clears what an earlier run has left in a thread's checkpoint that would steer the next one."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import (
    LastValueAfterFinish,
    NamedBarrierValue,
    NamedBarrierValueAfterFinish,
)
from langgraph.checkpoint.base import copy_checkpoint
from langgraph.checkpoint.base.id import uuid6
from langgraph.constants import END
from langgraph.types import StateSnapshot
from pydantic import ValidationError

from interlock.runtime.langgraph.loading.factories import Graph
from interlock.runtime.langgraph.persistence.checkpoints import RUN_MARK

# A join that waits for more branches, and a deferred node that waits for the graph's end.
_WAITING = (NamedBarrierValue, NamedBarrierValueAfterFinish, LastValueAfterFinish)


def saver_of(graph: Graph, config: RunnableConfig) -> Any:
    return config["configurable"].get("__pregel_checkpointer", graph.checkpointer)


async def clear(graph: Graph, config: RunnableConfig) -> StateSnapshot:
    """Returns the state, which then has no task to run and no join that is partly filled."""
    state = await _without_tasks(graph, config)
    if any(isinstance(channel, _WAITING) for channel in graph.channels.values()):
        await _empty_joins(graph, config)
    return state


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


async def _readable_state(graph: Graph, config: RunnableConfig) -> StateSnapshot:
    """A Pydantic state is checked only once it is saved, so the step that spoilt it is undone."""
    try:
        return await graph.aget_state(config)
    except ValidationError:
        parent = (await saver_of(graph, config).aget_tuple(config)).parent_config
        if parent is None:
            raise
    before: RunnableConfig = {"configurable": config["configurable"] | parent["configurable"]}
    await graph.aget_state(before)
    await graph.aupdate_state(before, None, as_node="__copy__")
    return await graph.aget_state(config)


async def _empty_joins(graph: Graph, config: RunnableConfig) -> None:
    """A branch that one run's approval let through would count towards the next run's join."""
    saver = saver_of(graph, config)
    saved = await saver.aget_tuple(config)
    if saved is None:
        return
    filled = [
        name
        for name, value in saved.checkpoint["channel_values"].items()
        if isinstance(channel := graph.channels.get(name), _WAITING)
        and value != channel.checkpoint()
    ]
    if not filled:
        return
    checkpoint, step = copy_checkpoint(saved.checkpoint), saved.metadata.get("step", -1) + 1
    checkpoint["id"] = str(uuid6(clock_seq=step))
    version = saver.get_next_version(max(checkpoint["channel_versions"].values()), None)
    for name in filled:
        del checkpoint["channel_values"][name]
        checkpoint["channel_versions"][name] = version
    metadata = {**saved.metadata, "source": "update", "step": step}
    metadata.pop(RUN_MARK, None)
    await saver.aput(saved.config, checkpoint, metadata, dict.fromkeys(filled, version))
