"""What differs between the supported versions of LangGraph and LangChain.

The rest of the runtime is written for the newest. This module has a stand-in for each name that an
older one lacks, and `backports.py` gives it the behaviour that the guard relies on. Both look for
the feature and not at a version number, since several features came in patch releases.
`conf/environment/supported.py` has the ranges.
"""

import platform
import re
from collections.abc import Iterable
from importlib import import_module, metadata
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph import errors, runtime
from langgraph.pregel import _runner
from langgraph.types import Interrupt
from xxhash import xxh3_128_hexdigest

# What a task writes about itself. Any other write is its result.
_NO_RESULT = ("__error__", "__error_source_node__", "__interrupt__", "__resume__")
_NO_TASK = "00000000-0000-0000-0000-000000000000"


def installed() -> dict[str, str]:
    names = ("langchain", "langchain-core", "langgraph", "langgraph-checkpoint-postgres")
    return {name: metadata.version(name) for name in names} | {"python": platform.python_version()}


# A node's timeout came in LangGraph 1.2.

NodeTimeoutError: type[Exception] = getattr(errors, "NodeTimeoutError", TimeoutError)


# So did draining. Until 1.3.2 it could repeat a subgraph's steps, or skip a breakpoint.


class _Drained(errors.GraphBubbleUp):
    pass


class _Control:
    drain_requested = False

    def request_drain(self) -> None:
        self.drain_requested = True


CAN_DRAIN = hasattr(_runner, "GraphDrained")
GraphDrained: type[Exception] = errors.GraphDrained if CAN_DRAIN else _Drained
RunControl: Any = runtime.RunControl if CAN_DRAIN else _Control
# Where `backports.py` finds the control. An executor runs one graph at a time.
current = SimpleNamespace(control=_Control())


def drained_by(control: Any) -> dict[str, Any]:
    """The options of `astream` with which `control` can stop the graph between two steps."""
    if CAN_DRAIN:
        return {"control": control}
    current.control = control
    return {}


# Interrupts got schemas, and ids that count a task's questions, late in LangGraph 1.2.


def response_schema(raised: Interrupt) -> Any:
    return getattr(raised, "response_schema", None)


def is_invalid_resume(error: BaseException) -> bool:
    """Whether an interrupt's own validator has refused its answer."""
    return hasattr(errors, "is_invalid_resume") and errors.is_invalid_resume(error)


def interrupt_id(namespace: str, answered: int) -> str:
    """Of the question that a task asks when it has this many answers."""
    return xxh3_128_hexdigest((f"{namespace}|{answered}" if answered else namespace).encode())


def finished_task_ids(writes: Iterable[tuple[str, str, Any]]) -> set[str]:
    return {task_id for task_id, channel, _ in writes if channel not in _NO_RESULT} - {_NO_TASK}


def pending_interrupt_ids(writes: list[tuple[str, str, Any]]) -> set[str]:
    finished = finished_task_ids(writes)
    return {
        raised.id
        for task_id, channel, value in writes
        if channel == "__interrupt__" and task_id not in finished
        for raised in (value if isinstance(value, list | tuple) else [value])
    }


# LangChain's gate could not ask about one call at a time before 1.4.


def asks_per_call(gate: Any) -> bool:
    return getattr(gate, "interrupt_mode", None) == "per_call"


# The end of a shell had a private name in LangChain 1.1.


def end_shell(resources: Any) -> None:
    (getattr(resources, "finalizer", None) or resources._finalizer)()


# deepagents gave a command's exit code only in words before 0.7.


def exit_code_in(result: ToolMessage) -> int | None:
    if isinstance(result.artifact, dict):
        return result.artifact.get("exit_code")
    codes = re.findall(r"\n\[Command failed with exit code (\d+)\]", result.text)
    return int(codes[-1]) if codes else None


# A factory could not take a `ServerRuntime` in early versions of langgraph-sdk 0.3.


HAS_SERVER_RUNTIME = find_spec("langgraph_sdk.runtime") is not None


def server_runtime(kind: str, **fields: Any) -> Any:
    if not HAS_SERVER_RUNTIME:
        return None
    return getattr(import_module("langgraph_sdk.runtime"), kind)(**fields)
