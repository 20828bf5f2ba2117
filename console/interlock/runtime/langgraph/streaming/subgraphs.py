"""The state of each subgraph that is under way, for the step at which its root graph pauses."""

from collections.abc import Iterable
from typing import Any

from interlock.protocol.cutting import Cutter
from interlock.protocol.pieces import Reference
from interlock.protocol.values import Json
from interlock.runtime.langgraph.streaming.plain_states import PlainStates


class Subgraphs:
    def __init__(self, plain: PlainStates, cutter: Cutter) -> None:
        self._plain, self._cutter = plain, cutter
        # By namespace: the last event of the stream mode `checkpoints`.
        self._unfinished: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._unfinished)

    def forget(self) -> None:
        self._unfinished.clear()

    def see(self, namespace: str, checkpoint: Any) -> None:
        if checkpoint["tasks"]:
            self._unfinished[namespace] = checkpoint
        else:
            self._unfinished.pop(namespace, None)

    def task(self, id: str, name: str, asked: Iterable[str], within: str = "") -> dict[str, Json]:
        """A task as a step keeps it. `asked` has the ids of its interrupts."""
        task: dict[str, Json] = {"id": id, "name": name, "interrupts": list(asked)}
        # A subgraph that keeps its own history has no task id in its namespace.
        own = (f"{within}{name}:{id}|", f"{_without_ids(within)}{name}|")
        below = [each for each in self._unfinished if f"{each}|".startswith(own)]
        if namespace := min(below, key=len, default=""):
            task["subgraph"] = self._state(namespace)
        return task

    def _state(self, namespace: str) -> Json:
        checkpoint = self._unfinished[namespace]
        kept = self._cutter.shrunk(self._plain.of(checkpoint["values"]))
        return {
            "namespace": namespace,
            "checkpoint_id": checkpoint["config"]["configurable"]["checkpoint_id"],
            "source": checkpoint["metadata"].get("source", ""),
            "number": checkpoint["metadata"].get("step", 0),
            **({"digest": kept.digest.hex()} if isinstance(kept, Reference) else {"values": kept}),
            "tasks": [
                self.task(task["id"], task["name"], [], f"{namespace}|")
                for task in checkpoint["tasks"]
            ],
        }


def _without_ids(namespace: str) -> str:
    return "|".join(part.partition(":")[0] for part in namespace.split("|"))
