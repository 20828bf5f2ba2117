"""Tells the guard when a `RetryPolicy` is about to run a task again.

LangGraph has no hook for that, but between two tries it marks the task's config as resuming.
"""

import functools
import sys
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import _retry
from langgraph.types import RetryPolicy

from interlock.runtime.langgraph.guard import binding, current, retries
from interlock.runtime.langgraph.patches.probe import Probe, one_node


def install() -> None:
    retry: Any = _retry
    patch_config = retry.patch_configurable

    @functools.wraps(patch_config)
    def noted(config: RunnableConfig, patch: dict[str, Any]) -> Any:
        if patch == {"__pregel_resuming": True} and (guard := current.guard_if_any()):
            # LangGraph is still handling the error of the last try.
            retries.before_next_try(guard, binding.task_namespace(config), sys.exception())
        return patch_config(config, patch)

    retry.patch_configurable = noted


async def problem() -> str:
    probe, restarts = Probe(), []

    def fail_once(_: Any, config: RunnableConfig) -> None:
        restarts.append(probe.guard.tasks.restarts(binding.task_namespace(config)))
        if len(restarts) == 1:
            raise ConnectionError

    at_once = RetryPolicy(initial_interval=0, jitter=False)
    await probe.run(one_node(fail_once, retry_policy=at_once).compile(), {"messages": []})
    return "" if restarts == [0, 1] else "a node was run again unseen"
