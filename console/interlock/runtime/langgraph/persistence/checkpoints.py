"""The Postgres checkpointer, closed to an attempt that has lost its run."""

import builtins
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, cast

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.pregel import Pregel
from langgraph.pregel._loop import PregelLoop
from psycopg.rows import DictRow

from interlock.database.batches import Batch
from interlock.runtime.langgraph.guard.calls import current_call
from interlock.runtime.langgraph.guard.state import Halted
from interlock.runtime.langgraph.loading.factories import Graph
from interlock.runtime.langgraph.patches import hook
from interlock.runtime.langgraph.persistence.connection_slots import Connection

# In the metadata of each checkpoint that a run writes: its input has reached the thread.
RUN_MARK = "interlock_run_id"
# It fails, and takes the writes behind it along, unless the attempt holds its run.
_FENCE = """
SELECT 1 / count(*) FROM (
    SELECT FROM interlock_attempt WHERE id = %s AND ended_at IS NULL AND lease_expires_at > now()
    FOR KEY SHARE
) AS held
"""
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


class Unsaved(Exception):
    """The checkpointer has refused a value."""


class FencedSaver(PostgresSaver):
    """Its awaited methods block the event loop, for less time than a hop to a thread would take."""

    def __init__(self, database: Connection, attempt_id: str) -> None:
        super().__init__(cast(Any, database))
        self.database, self.attempt_id = database, attempt_id
        # Why the attempt cannot go on. Lists, because LangGraph works on shallow copies.
        self.losses: builtins.list[str] = []
        self._refusals: builtins.list[str] = []
        self._kept: builtins.list[CheckpointTuple] = []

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
        if any(task_id in task for task in hook.held_tasks()):
            writes = [write for write in writes if write[0] in ("__interrupt__", "__resume__")]
        if writes:
            with self._saving(in_background=True):
                super().put_writes(config, writes, task_id, task_path)

    def put(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> RunnableConfig:
        namespace = config["configurable"].get("checkpoint_ns", "")
        for task in hook.held_tasks():
            if not namespace or task.startswith(f"{namespace}|"):
                raise Halted("A task has caught the guard's pause, and may not go on.")
        # The saver would copy every string of these two into the checkpoint, keys and all.
        place = {name: value for name, value in config["configurable"].items() if name in _PLACE}
        mark = {name: run for name, run in config.get("metadata", {}).items() if name == RUN_MARK}
        bare: RunnableConfig = {"configurable": place, "metadata": mark}
        with self._saving():
            return super().put(bare, *args, **kwargs)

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

    @contextmanager
    def _saving(self, *, in_background: bool = False) -> Iterator[None]:
        """LangGraph would run the rest of the graph before it raised the error of a save in the
        background. So saves go in turn, and none follows such an error."""
        with self.lock:
            if self._refusals:
                raise Unsaved(self._refusals[0])
            try:
                yield
            except (TypeError, ValueError, psycopg.DataError) as error:
                said = str(error).partition("\n")[0]
                problem = (
                    f"The graph's state could not be saved: {said}. A checkpoint cannot hold live "
                    "objects or integers past 64 bits, nor NaN, NUL or a lone surrogate directly "
                    "in a key of the state."
                )
                if in_background:
                    self._refusals.append(problem)
                raise Unsaved(problem) from error

    def _lose(self, reason: str) -> Halted:
        self.losses.append(reason)
        return Halted(reason)

    @contextmanager
    def _cursor(self, *, pipeline: bool = False) -> Iterator[Any]:
        """Every write asks for a pipeline, which is one transaction and one round trip."""
        if not pipeline:
            with self.cursor(writes=False) as cursor:
                yield cursor
            return
        with self._connection() as connection:
            batch = Batch.of(connection)
            try:
                batch.execute(_FENCE, [self.attempt_id])
                yield batch
                batch.send()
            finally:
                batch.clear()

    @contextmanager
    def cursor(self, *, writes: bool) -> Iterator[psycopg.Cursor[DictRow]]:
        with (
            self._connection() as connection,
            connection.cursor(binary=True) as cursor,
            connection.pipeline() if writes else nullcontext(),
        ):
            if writes:
                connection.execute(_FENCE, [self.attempt_id])
            yield cursor

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection[DictRow]]:
        try:
            with self.database.lent() as connection:
                yield connection
        except psycopg.errors.DivisionByZero:
            raise self._lose("The attempt lost its lease.") from None
        except psycopg.OperationalError as error:
            if not self.database.is_lost:
                raise
            raise self._lose("The connection to Postgres was lost.") from error


class _AlreadySaved:
    def result(self) -> None:
        return None

    def __await__(self) -> Iterator[None]:
        return iter(())


def allow_subgraphs_without_checkpoints() -> None:
    """With durability="sync", such a subgraph waits for a save that it never started."""
    PregelLoop._put_checkpoint_fut = _AlreadySaved()  # type: ignore[assignment]
