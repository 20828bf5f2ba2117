"""Reports progress to the worker: checkpoints, new messages, each step's state, and stream events.

All that one step of the root graph has produced goes in one note, and so in one commit. The graph
waits for that commit before it starts its next step.
"""

import threading
from dataclasses import replace
from typing import Any

from langgraph.types import StateSnapshot

from interlock.protocol.cutting import Cutter
from interlock.protocol.pieces import Reference
from interlock.protocol.prices import Used
from interlock.protocol.wire import Host, Job, Note, Reply, Request, Said, Save, Step
from interlock.runtime.langgraph.streaming.events import Events
from interlock.runtime.langgraph.streaming.plain_states import PlainStates
from interlock.runtime.langgraph.streaming.subgraphs import Subgraphs
from interlock.runtime.langgraph.streaming.transcript import Transcript

# What comes up in the middle of a step waits this long at most, so that a quick step reports once.
_BATCH_SECONDS = 0.05


class Unsaved(Exception):
    """The graph's state has a value that a checkpoint cannot hold."""


def why_unsaved(cause: str) -> str:
    said = cause.partition("\n")[0]
    return (
        f"The graph's state could not be saved: {said}. A checkpoint cannot hold live objects or "
        "integers past 64 bits, nor NaN, NUL or a lone surrogate directly in a key of the state."
    )


class Recorder:
    def __init__(self, host: Host, job: Job, *, has_masks: bool) -> None:
        self._host, self._has_masks = host, has_masks
        self._plain, self._cutter = PlainStates(), Cutter(job.pieces)
        self.transcript = Transcript(
            self, job.noted, self._plain, is_rewound=job.rewind is not None
        )
        self._events = Events(job, self._plain, self._cutter, has_masks=has_masks)
        self._subgraphs = Subgraphs(self._plain, self._cutter)
        self._items: list[list[Said] | Step] = []
        self._saves: list[Save] = []
        self._dropped: list[str] = []
        self._replies: list[tuple[int, Used]] = []
        # Not on the event loop, which an agent's `async` node may block.
        self._timer: threading.Timer | None = None
        # Tools ask from their own threads.
        self._lock = threading.RLock()
        self.last_step: Step | None = None
        # Set once a checkpoint has been refused. No later one is saved.
        self.problem = ""

    def ask(self, request: Request[Reply]) -> Reply:
        """Checkpoints, messages and tokens go on record before whatever follows from them."""
        self._send_what_is_due()
        return self._host.ask(request)

    def save(self, saves: list[Save], *, can_wait: bool) -> None:
        """What `can_wait` is committed with the rest of its step, and anything else at once."""
        with self._lock:
            if self.problem or (self._saves and not can_wait):
                self.commit()
            if can_wait:
                self._saves += saves
            elif refusal := self._send(Note([], saves=saves)):
                raise ValueError(refusal)

    def cut(self, data: bytes, name: str) -> Reference:
        """Its pieces are stored with the next note."""
        with self._lock:
            return self._cutter.cut(data, name)

    def _send(self, note: Note) -> str:
        calls = self._plain.calls if self._has_masks else []
        if not (refusal := self._host.ask(replace(note, pieces=self._cutter.new, calls=calls))):
            self._cutter.new, self._plain.calls = {}, []
        return refusal

    def is_only_task(self, task_id: str) -> bool:
        """Whether the root graph's step is over when this task is."""
        tasks = self.last_step.tasks if self.last_step else []
        return [task["id"] for task in tasks] == [task_id]

    @property
    def modes(self) -> list[Any]:
        modes = {"values", "updates", "checkpoints", "messages", *self._events.graph_modes}
        # A secret could stream past before any call has shown that it is one.
        return sorted(modes - {"messages"} if self._has_masks else modes)

    def see(self, namespace: str, mode: str, data: Any) -> None:
        with self._lock:
            if mode == "messages":
                self.transcript.hear(data[0])
            elif mode == "values":
                self._see_messages(namespace, data)
            elif mode == "checkpoints" and namespace:
                self._subgraphs.see(namespace, data)
            elif mode == "checkpoints":
                self._subgraphs.forget()
                self._plain.next_step()
                self._start_from(data["values"])
                tasks: list[Any] = [(task["id"], task["name"], []) for task in data["tasks"]]
                self._items.append(
                    self._step(data["config"], data["metadata"], data["values"], tasks)
                )
            self._events.add(namespace, mode, data)
            if mode == "checkpoints":
                # Were the next step killed first, a later run would take them for its own.
                self.commit()
            # The root graph's own items are always followed by a checkpoint, or by the end.
            if self._events.are_waiting or (namespace and self._items):
                self._close_soon()

    def _start_from(self, state: Any) -> None:
        if restored := self.transcript.start_from(state):
            self._items.append(restored)

    def _see_messages(self, namespace: str, state: Any) -> None:
        if not namespace:
            # A resumed graph shows its state before its first checkpoint.
            self._start_from(state)
        messages = self.transcript.messages_in(namespace, state)
        if not namespace:
            self._dropped += self.transcript.dropped_from(messages)
        if new := self.transcript.new_among(namespace, messages):
            self._items.append([said for _, said in new])
        for message, said in new if self._has_masks else ():
            if message.type != "human" and not said.is_revision:
                self._events.add(namespace, "messages", (message, {}))

    def count(self, total: int, used: Used) -> None:
        with self._lock:
            self._replies.append((total, used))
            self._close_soon()

    def _close_soon(self) -> None:
        if self._timer is None:
            self._timer = threading.Timer(_BATCH_SECONDS, self.close)
            self._timer.start()

    @property
    def last_step_shows_a_pause(self) -> bool:
        """Whether the last step says all that there is to say about a pause in it."""
        return not (self._subgraphs or (self.last_step and len(self.last_step.tasks) > 1))

    def pause(self, state: StateSnapshot) -> None:
        """The state now has what the step's finished tasks wrote, and says which ones asked."""
        tasks = [
            (task.id, task.name, [raised.id for raised in task.interrupts])
            for task in state.tasks
            if task.name in state.next or task.interrupts
        ]
        with self._lock:
            self._items.append(self._step(state.config, state.metadata, state.values, tasks))

    def commit(self) -> None:
        """Returns once every checkpoint, message and token so far is in the database."""
        self._send_what_is_due()
        if self.problem:
            raise Unsaved(self.problem)

    def _send_what_is_due(self) -> None:
        with self._lock:
            if self._saves or self._replies or any(isinstance(each, list) for each in self._items):
                self.close()

    def close(self) -> None:
        """Ends a batch."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            note = Note(self._items, self._events.take(), self._replies, self._dropped, self._saves)
            self._items, self._dropped, self._saves = [], [], []
            self._timer, self._replies = None, []
            has_news = note.items or note.events or note.replies or note.dropped or note.saves
            if has_news and (refusal := self._send(note)):
                # None of the note was stored, but its tokens were spent.
                self.problem, self._replies = why_unsaved(refusal), note.replies

    def _step(self, config: Any, metadata: Any, state: Any, tasks: list[Any]) -> Step:
        self.last_step = Step(
            checkpoint_id=config["configurable"]["checkpoint_id"],
            source=metadata.get("source", ""),
            number=metadata.get("step", 0),
            tasks=[self._subgraphs.task(*task) for task in tasks],
            state=self._cutter.shrunk(self._plain.of(state), "state"),
        )
        return self.last_step
