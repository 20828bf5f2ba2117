"""Watches every graph and subgraph as it starts its tasks."""

from typing import Any

from langgraph.types import PregelExecutableTask

from interlock.runtime.langgraph.guard import binding, handover, retries
from interlock.runtime.langgraph.guard.state import Guard
from interlock.runtime.langgraph.guard.tasks import Task
from interlock.runtime.langgraph.loading import own_code

# In the key of a cached node. Entries without it may hold a person's answer.
_CACHE_MARK = ":unasked"


def begin(guard: Guard, loop: Any) -> None:
    """The loop has its next tasks, or none because its graph has ended."""
    if not loop.is_nested:
        guard.tasks.begin_step(loop.checkpoint["id"])
    due = [task for task in loop.tasks.values() if not task.writes]
    own = [task for task in due if _is_own_code(loop, task)]
    for task in due:
        _add(guard, loop, task, is_own_code=any(task is each for each in own))
    handover.before_step(guard, loop, has_own_code=bool(own))


def add_subtask(guard: Guard, loop: Any, task: PregelExecutableTask, caller: str) -> None:
    """For an `@task`."""
    _add(guard, loop, task, is_own_code=True, caller=caller)
    guard.note_subtask(binding.task_namespace(task.config), caller=caller)


def _is_own_code(loop: Any, task: PregelExecutableTask) -> bool:
    return task.name not in loop.nodes or own_code.is_own_node(loop.nodes[task.name])


def _add(
    guard: Guard, loop: Any, running: PregelExecutableTask, *, is_own_code: bool, caller: str = ""
) -> None:
    loaded_id = loop._initial_checkpoint_config["configurable"].get("checkpoint_id")
    task = Task(running, loop, is_own_code, is_resumed=loaded_id == loop.checkpoint["id"])
    guard.tasks.add(binding.task_namespace(running.config), task, caller=caller)
    retries.prepare(guard, task)
    if key := running.cache_key:
        # A task that goes on after a pause has an answer in it, which is good for this once.
        marked = None if task.is_resumed else key._replace(key=key.key + _CACHE_MARK)
        object.__setattr__(running, "cache_key", marked)
