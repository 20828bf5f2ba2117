"""Installs every patch in an executor, and shows that each holds under the installed libraries.

A patch is a module of this package. Its docstring gives the reason for it, `install` makes the
change, and `problem` tries it and says what went wrong, if anything.
"""

import functools
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from langsmith import tracing_context

from interlock.runtime.langgraph.guard import effect_functions, results
from interlock.runtime.langgraph.patches import (
    approval_gate,
    blocking_middleware,
    breakpoints,
    graph_steps,
    handled_tool_errors,
    model_calls,
    model_streams,
    shell_tool,
    standard_output,
    task_retries,
    thread_pools,
    tool_entry_points,
    tool_nodes,
    unsaved_subgraphs,
)
from interlock.runtime.langgraph.versions import backports
from interlock.sdk import decorator

# A later check may rely on an earlier patch. A breakpoint is looked for after its step is noted.
PATCHES = (
    blocking_middleware,
    tool_entry_points,
    handled_tool_errors,
    tool_nodes,
    graph_steps,
    task_retries,
    breakpoints,
    unsaved_subgraphs,
    thread_pools,
    model_calls,
    model_streams,
    approval_gate,
    shell_tool,
    standard_output,
)


@functools.cache
def install() -> None:
    for patch in (backports, *PATCHES):
        patch.install()
    decorator.journal = effect_functions.Journal()


@contextmanager
def _quietly() -> Iterator[None]:
    """The project may keep traces and logs, in which these checks' errors would be noise."""
    logging.disable(logging.INFO)
    try:
        with tracing_context(enabled=False):
            yield
    finally:
        logging.disable(logging.NOTSET)


async def problem() -> str:
    """The first that any patch has. A worker does not start with one."""
    try:
        install()
    except AttributeError as error:
        return results.describe(error)
    for patch in (backports, *PATCHES):
        try:
            with _quietly():
                found: str = await patch.problem()
        except Exception as error:
            found = results.describe(error)
        if found:
            return f"{found} ({patch.__name__.rpartition('.')[2]})"
    return ""
