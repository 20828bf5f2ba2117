"""LangGraph's Postgres checkpointer. It reads on the executor's own connection, and hands each
write to the worker, which refuses those of an attempt that has lost its run."""

import builtins
import json
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.pregel import Pregel
from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from interlock.protocol import pieces
from interlock.protocol.wire import Save
from interlock.runtime.langgraph.guard import current
from interlock.runtime.langgraph.guard.calls import current_call
from interlock.runtime.langgraph.guard.state import Halted
from interlock.runtime.langgraph.loading.factories import Graph
from interlock.runtime.langgraph.persistence import large_values
from interlock.runtime.langgraph.persistence.connection_slots import Connection
from interlock.runtime.langgraph.streaming.recording import Recorder, Unsaved, why_unsaved

# In the metadata of each checkpoint that a run writes: its input has reached the thread.
RUN_MARK = "interlock_run_id"
_PLACE = ("thread_id", "checkpoint_ns", "checkpoint_id")


def histories(graph: Graph, thread_id: str) -> list[tuple[Graph, RunnableConfig]]:
    """The graph, and each subgraph that keeps a history of its own, with where that is kept."""
    found: list[tuple[Graph, RunnableConfig]] = [
        (graph, {"configurable": {"thread_id": thread_id}})
    ]
    for namespace, subgraph in graph.get_subgraphs(recurse=True):
        if isinstance(subgraph, Pregel) and subgraph.checkpointer is True:
            options = {"checkpoint_ns": namespace, "__pregel_checkpointer": graph.checkpointer}
            found.append((subgraph, {"configurable": {"thread_id": thread_id, **options}}))
    return found


class _Statements:
    """Stands in for the checkpointer's cursor, and keeps what it would have written."""

    def __init__(self) -> None:
        self.saves: list[Save] = []

    def execute(self, statement: str, row: Sequence[Any]) -> None:
        values = (json.dumps(each.obj) if isinstance(each, Jsonb) else each for each in row)
        self.saves.append(Save(statement, tuple(values)))

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.execute(statement, row)


class Saver(PostgresSaver):
    """Its awaited methods block the event loop, for less time than a hop to a thread would take."""

    def __init__(self, database: Connection, recorder: Recorder, thread_id: str) -> None:
        super().__init__(cast(Any, database), serde=large_values.Serializer(self.connection))
        self._database, self._recorder, self._thread_id = database, recorder, thread_id
        # Why the attempt cannot go on. Lists, because LangGraph works on shallow copies.
        self.losses: builtins.list[str] = []
        self._kept: builtins.list[CheckpointTuple] = []
        self._statements = _Statements()
        self._lent = threading.local()

    def keep(self, latest: CheckpointTuple) -> None:
        """The graph's first read gets this, which has just been read."""
        self._kept.append(latest)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        namespace = config["configurable"].get("checkpoint_ns", "")
        call = current_call.get()
        while call and not call.guard.is_unresumable(namespace):
            call.runs_a_subagent()
            call = call.outer
        return self._kept.pop() if self._kept else super().get_tuple(config)

    # An agent's `except Exception` can catch the guard's pause and carry on. Nothing of such a
    # task is saved, so after the settlement it runs again and the model never sees that error.

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        if any(task_id in task for task in current.held_tasks()):
            writes = [write for write in writes if write[0] in ("__interrupt__", "__resume__")]
        if writes:
            # With tasks beside it still running, a crash must not lose this one's result.
            can_wait = self._is_root(config) and self._recorder.is_only_task(task_id)
            with self._saving(can_wait=can_wait, in_background=True):
                super().put_writes(config, writes, task_id, task_path)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        namespace = config["configurable"].get("checkpoint_ns", "")
        for task in current.held_tasks():
            if not namespace or task.startswith(f"{namespace}|"):
                raise Halted("A task has caught the guard's pause, and may not go on.")
        # The saver would copy every string of these two into the checkpoint, keys and all.
        place = {name: value for name, value in config["configurable"].items() if name in _PLACE}
        mark = {name: run for name, run in config.get("metadata", {}).items() if name == RUN_MARK}
        bare: RunnableConfig = {"configurable": place, "metadata": mark}
        checkpoint, new_versions = large_values.with_long_texts_apart(checkpoint, new_versions)
        # One without the mark is a repair, whose code has to learn at once of a refusal.
        with self._saving(can_wait=bool(mark) and self._is_root(config)):
            return super().put(bare, checkpoint, metadata, new_versions)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        self.put_writes(*args, **kwargs)

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        return self.put(*args, **kwargs)

    async def aget_delta_channel_history(self, **kwargs: Any) -> Any:
        return self.get_delta_channel_history(**kwargs)

    def list(self, *args: Any, **kwargs: Any) -> Iterator[CheckpointTuple]:
        # Read whole, or the connection would stay lent while the caller reads others.
        return iter([*super().list(*args, **kwargs)])

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in self.list(*args, **kwargs):
            yield saved

    def _dump_blobs(self, *args: Any) -> builtins.list[Any]:
        return [self._shrunk(row, f"value of {row[2]}") for row in super()._dump_blobs(*args)]

    def _dump_writes(self, *args: Any) -> builtins.list[Any]:
        return [self._shrunk(row, f"write to {row[-3]}") for row in super()._dump_writes(*args)]

    def _shrunk(self, row: tuple[Any, ...], name: str) -> tuple[Any, ...]:
        """A row begins with its thread and its namespace, and ends with a format and bytes."""
        thread_id, namespace, *_, format, data = row
        if thread_id != self._thread_id or len(data or b"") < pieces.LARGE:
            return row
        reference = self._recorder.cut(data, f"{name} in a subgraph" if namespace else name)
        return *row[:-2], pieces.IN_PIECES + format, pieces.address(thread_id, reference)

    def _is_root(self, config: RunnableConfig) -> bool:
        """Only the root graph's steps are sure to wait for the recorder."""
        place = config["configurable"]
        return place["thread_id"] == self._thread_id and not place.get("checkpoint_ns")

    @contextmanager
    def _saving(self, *, can_wait: bool, in_background: bool = False) -> Iterator[None]:
        """LangGraph would run the rest of the graph before it raised the error of a save in the
        background. So the recorder keeps that error, and raises it before the next step."""
        with self.lock:
            try:
                yield
                self._recorder.save(self._statements.saves, can_wait=can_wait)
            except (TypeError, ValueError) as error:
                if in_background:
                    self._recorder.problem = why_unsaved(str(error))
                raise Unsaved(why_unsaved(str(error))) from error
            finally:
                self._statements.saves = []

    @contextmanager
    def _cursor(self, *, pipeline: bool = False) -> Iterator[Any]:
        """Every write asks for a pipeline, and no read does."""
        if pipeline:
            yield self._statements
            return
        self._recorder.commit()
        with self.connection() as connection, connection.cursor(binary=True) as cursor:
            yield cursor

    @contextmanager
    def connection(self) -> Iterator[psycopg.Connection[DictRow]]:
        if held := getattr(self._lent, "connection", None):
            # A value's pieces are read while its checkpoint is.
            yield held
            return
        try:
            with self._database.lent() as self._lent.connection:
                yield self._lent.connection
        except psycopg.OperationalError as error:
            if not self._database.is_lost:
                raise
            raise self.lose("The connection to Postgres was lost.") from error
        finally:
            self._lent.connection = None

    def lose(self, reason: str) -> Halted:
        self.losses.append(reason)
        return Halted(reason)
