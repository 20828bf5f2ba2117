"""What differs between the supported versions of LangGraph and LangChain."""

import platform
from collections.abc import Iterable
from importlib import metadata
from typing import Any

from langgraph.errors import GraphDrained, NodeTimeoutError, is_invalid_resume
from langgraph.pregel._task_status import read_task_statuses
from langgraph.runtime import RunControl

__all__ = ["GraphDrained", "NodeTimeoutError", "RunControl", "is_invalid_resume"]


def installed() -> dict[str, str]:
    names = ("langchain", "langchain-core", "langgraph", "langgraph-checkpoint-postgres")
    return {name: metadata.version(name) for name in names} | {"python": platform.python_version()}


def drained_by(control: RunControl) -> dict[str, Any]:
    """The options of `astream` with which `control` can stop the graph between two steps."""
    return {"control": control}


def pending_interrupt_ids(writes: Iterable[tuple[str, str, Any]]) -> set[str]:
    statuses = read_task_statuses(writes).values()
    return {raised.id for status in statuses for raised in status.pending_interrupts}
