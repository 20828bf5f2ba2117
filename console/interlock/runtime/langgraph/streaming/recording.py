"""Reports progress to the worker: new messages, each step's state, and stream events."""

import threading
from typing import Any

from langgraph.types import StateSnapshot

from interlock.protocol import changes, values
from interlock.protocol.values import Json
from interlock.protocol.wire import Host, Job, Note, Reply, Request, Said, Spend, Step
from interlock.runtime.langgraph.streaming.events import Events
from interlock.runtime.langgraph.streaming.transcript import Transcript

# Steps and events wait this long at most, so that a quick run reports only a few times.
_BATCH_SECONDS = 0.05


class Recorder:
    def __init__(self, host: Host, job: Job, *, has_masks: bool) -> None:
        self._host, self._has_masks = host, has_masks
        self.transcript = Transcript(self, job.noted, is_rewound=job.rewind is not None)
        self._events = Events(job.stream_modes, subgraphs=job.stream_subgraphs)
        self._items: list[list[Said] | Step] = []
        self._dropped: list[str] = []
        self._state: Json = None
        self._tokens = 0
        # Not on the event loop, which an agent's `async` node may block.
        self._timer: threading.Timer | None = None
        # Tools ask from their own threads.
        self._lock = threading.RLock()
        self.last_step: Step | None = None

    def ask(self, request: Request[Reply]) -> Reply:
        """A message and its tokens go on record before whatever follows from them."""
        if not isinstance(request, Spend):
            self._flush_messages()
        return self._host.ask(request)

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
            elif mode == "checkpoints" and not namespace:
                self._start_from(data["values"])
                tasks: list[Any] = [(task["id"], task["name"], []) for task in data["tasks"]]
                self._items.append(
                    self._step(data["config"], data["metadata"], data["values"], tasks)
                )
            self._events.add(namespace, mode, data)
            if mode == "checkpoints":
                # Were the next step killed first, a later run would take them for its own.
                self._flush_messages()
            if self._items or self._events.are_waiting:
                self._close_soon()

    def _start_from(self, state: Any) -> None:
        if restored := self.transcript.start_from(state):
            self._items.append(restored)

    def _see_messages(self, namespace: str, state: Any) -> None:
        if not namespace:
            # A resumed graph shows its state before its first checkpoint.
            self._start_from(state)
            self._dropped += self.transcript.dropped_from(state)
        if new := self.transcript.new_in(namespace, state):
            self._items.append([said for _, said in new])
        for message, said in new if self._has_masks else ():
            if message.type != "human" and not said.is_revision:
                self._events.add(namespace, "messages", (message, {}))

    def count(self, tokens: int) -> None:
        with self._lock:
            self._tokens = tokens
            self._close_soon()

    def _close_soon(self) -> None:
        if self._timer is None:
            self._timer = threading.Timer(_BATCH_SECONDS, self.close)
            self._timer.start()

    def pause(self, state: StateSnapshot) -> None:
        """The state now has what the step's finished tasks wrote, and says which ones asked."""
        tasks = [
            (task.id, task.name, [raised.id for raised in task.interrupts])
            for task in state.tasks
            if task.name in state.next or task.interrupts
        ]
        with self._lock:
            self._items.append(self._step(state.config, state.metadata, state.values, tasks))

    def _flush_messages(self) -> None:
        with self._lock:
            if self._tokens or any(isinstance(each, list) for each in self._items):
                self._flush()

    def _flush(self) -> None:
        with self._lock:
            items, events, self._items = self._items, self._events.take(), []
            tokens, self._tokens = self._tokens, 0
            dropped, self._dropped = self._dropped, []
            if items or events or tokens or dropped:
                self._host.ask(Note(items, events, tokens, dropped))

    def close(self) -> None:
        """Ends a batch."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None
            self._flush()

    def _step(self, config: Any, metadata: Any, state: Any, tasks: list[Any]) -> Step:
        before, after = self._state, values.plain(state)
        self._state = after
        whole = not (isinstance(before, dict) and isinstance(after, dict))
        self.last_step = Step(
            checkpoint_id=config["configurable"]["checkpoint_id"],
            source=metadata.get("source", ""),
            number=metadata.get("step", 0),
            tasks=[{"id": id, "name": name, "interrupts": asked} for id, name, asked in tasks],
            whole=whole,
            state=after if whole else changes.between(before, after),
        )
        return self.last_step
