"""Reports progress to the worker: new messages, each step's state, and stream events."""

import asyncio
import uuid
from typing import Any

from langgraph.types import StateSnapshot

from interlock.graphs.events import Events
from interlock.graphs.transcript import Transcript
from interlock.protocol import changes, values
from interlock.protocol.values import Json
from interlock.protocol.wire import Host, Job, Note, Said, Step

# Tokens go to a client in batches of this length.
_BATCH_SECONDS = 0.05


class Recorder:
    def __init__(self, host: Host, job: Job, *, has_masks: bool) -> None:
        self._host, self._has_masks = host, has_masks
        self._transcript = Transcript(host, job.noted)
        self._events = Events(job.stream_modes, subgraphs=job.stream_subgraphs)
        self._said: list[Said] = []
        self._state: Json = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def modes(self) -> list[Any]:
        modes = {"values", "updates", "checkpoints", "messages", *self._events.graph_modes}
        # A secret could stream past before any call has shown that it is one.
        return sorted(modes - {"messages"} if self._has_masks else modes)

    def see(self, namespace: str, mode: str, data: Any) -> None:
        if mode == "messages":
            self._transcript.hear(data[0])
        elif mode == "values":
            for message, said in self._transcript.new_in(namespace, data):
                self._said.append(said)
                if self._has_masks and message.type != "human":
                    self._events.add(namespace, "messages", (message, {}))
        self._events.add(namespace, mode, data)
        if mode == "checkpoints" and not namespace:
            tasks: list[Any] = [(task["id"], task["name"], []) for task in data["tasks"]]
            self.flush(self._step(data["config"], data["metadata"], data["values"], tasks))
        elif self._said and namespace:
            self.flush()
        elif self._timer is None and (self._said or self._events.are_waiting):
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.flush)

    def pause(self, state: StateSnapshot) -> None:
        """The state now has what the step's finished tasks wrote, and says which ones asked."""
        tasks = [
            (task.id, task.name, [raised.id for raised in task.interrupts])
            for task in state.tasks
            if task.name in state.next or task.interrupts
        ]
        self.flush(self._step(state.config, state.metadata, state.values, tasks))

    def flush(self, step: Step | None = None) -> None:
        if self._timer:
            self._timer.cancel()
        said, events, self._said, self._timer = self._said, self._events.take(), [], None
        if said or events or step:
            self._host.ask(Note(said, step, events, uuid.uuid4().hex))

    def _step(self, config: Any, metadata: Any, state: Any, tasks: list[Any]) -> Step:
        before, after = self._state, values.plain(state)
        self._state = after
        whole = not (isinstance(before, dict) and isinstance(after, dict))
        return Step(
            checkpoint_id=config["configurable"]["checkpoint_id"],
            source=metadata.get("source", ""),
            number=metadata.get("step", 0),
            tasks=[{"id": id, "name": name, "interrupts": asked} for id, name, asked in tasks],
            whole=whole,
            state=after if whole else changes.between(before, after),
        )
