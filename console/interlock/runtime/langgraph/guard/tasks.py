"""The tasks of the step that a graph is in, and what a retry of one of them must know.

A task is one run of a node or of an `@task`. Its namespace names it.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from langgraph.types import PregelExecutableTask

_TROUBLE = ("__error__", "__interrupt__")


class Numbers:
    """Numbers subgraphs or `@task`s, which LangGraph then keeps apart by those numbers."""

    def __init__(self) -> None:
        self._next = self._first_of_this_try = 0
        self._lock = threading.Lock()

    def __call__(self) -> int:
        with self._lock:
            self._next += 1
            return self._next - 1

    def try_again(self, *, go_on: bool) -> None:
        """With the numbers of the last try, each goes on from its checkpoint. With new ones, it
        starts afresh, and its model would ask for every payment again."""
        if go_on:
            self._next = self._first_of_this_try
        self._first_of_this_try = self._next


@dataclass
class Task:
    running: PregelExecutableTask
    # The LangGraph loop of the graph that it belongs to.
    loop: Any
    is_own_code: bool
    # It may have started before, in an earlier pass.
    is_resumed: bool
    restarts: int = 0
    has_effects: bool = False
    # A tool whose call a subgraph without checkpoints has carried out in it, with no journal.
    would_repeat: str = ""
    # In this try. Its error is then the model's, and says nothing about the task's calls.
    has_failed_model_call: bool = False
    subgraphs: Numbers = field(default_factory=Numbers)
    subtasks: Numbers = field(default_factory=Numbers)
    # The errors that told it of a refused call, and whether it now gets such news as a result.
    refusals: list[Exception] = field(default_factory=list)
    takes_refusals_as_results: bool = False
    # It cannot safely run again, so its next try only writes the results of its calls.
    is_answered_for: bool = False

    @property
    def is_pushed(self) -> bool:
        """A `Send` or an `@task`, which gets an input of its own and not the graph's state."""
        return self.running.path[0] == "__pregel_push"

    @property
    def has_finished(self) -> bool:
        channels = {channel for channel, _ in self.running.writes}
        return bool(channels) and channels.isdisjoint(_TROUBLE)


class Tasks:
    def __init__(self) -> None:
        # The root graph's checkpoint, from which the step has started.
        self.checkpoint_id = ""
        self._tasks: dict[str, Task] = {}
        # For each `@task`, and each subgraph with `checkpointer=True`, the task that called it.
        # Their namespaces do not show that.
        self._callers: dict[str, str] = {}

    def begin_step(self, checkpoint_id: str) -> None:
        self.checkpoint_id, self._tasks = checkpoint_id, {}

    def add(self, namespace: str, task: Task, *, caller: str = "") -> None:
        if before := self._tasks.get(namespace):
            task.restarts, task.has_effects = before.restarts + 1, before.has_effects
        self._tasks[namespace] = task
        if caller:
            self._callers[namespace] = caller

    def add_subgraph(self, namespace: str, *, caller: str) -> None:
        if caller and not namespace.startswith(caller):
            self._callers[namespace] = caller

    def get(self, namespace: str) -> Task | None:
        return self._tasks.get(namespace)

    def around(self, namespace: str) -> Iterator[str]:
        while namespace := self._callers.get(namespace) or namespace.rpartition("|")[0]:
            yield namespace

    def with_those_around(self, namespace: str) -> list[Task]:
        found = map(self.get, [namespace, *self.around(namespace)])
        return [task for task in found if task]

    def restarts(self, namespace: str) -> int:
        """Rises each time that the code of this task starts again from its top."""
        return sum(task.restarts for task in self.with_those_around(namespace))

    def note_effect(self, namespace: str) -> None:
        for task in self.with_those_around(namespace):
            task.has_effects = True

    def must_go_on(self, namespace: str) -> bool:
        """Whether a retry must find its subgraphs where they stopped. If all of them finished
        without an effect, the retry is after a better answer, and they may start afresh."""
        task = self._tasks.get(namespace)
        if task is None or task.has_effects or task.is_resumed:
            return True
        return any(
            not inner.has_finished and namespace in self.around(name)
            for name, inner in list(self._tasks.items())
        )
