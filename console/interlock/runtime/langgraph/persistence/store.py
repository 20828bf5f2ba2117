"""LangGraph's Postgres store, closed to an attempt that has lost its run."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any

import psycopg
from langgraph.store.base import BaseStore, Op, PutOp, Result, SearchOp
from langgraph.store.postgres import PostgresStore

from interlock.protocol.embedding import Vector
from interlock.runtime.langgraph.persistence.checkpoints import Saver
from interlock.runtime.langgraph.persistence.embedder import Embedder

# It fails, and takes the writes behind it along, unless the attempt holds its run.
_CHECK_LEASE = """
SELECT 1 / count(*) FROM (
    SELECT FROM interlock_attempt WHERE id = %s AND ended_at IS NULL AND lease_expires_at > now()
    FOR KEY SHARE
) AS held
"""
_ITS_RUN = "interlock_attempt AS attempt JOIN interlock_run AS run ON run.id = attempt.run_id"
_HAS_INDEX = f"""
SELECT FROM {_ITS_RUN} JOIN interlock_storeindex USING (agent)
WHERE attempt.id = %s AND problem = ''
"""
# The store's routes mask an item with the secrets of the threads that wrote it.
_NOTE_WRITER = f"""
INSERT INTO interlock_storewriter (prefix, key, thread_id)
SELECT %s, %s, run.thread_id FROM {_ITS_RUN} WHERE attempt.id = %s AND run.masks <> '{{}}'
ON CONFLICT DO NOTHING
"""
_FORGET_WRITERS = "DELETE FROM interlock_storewriter WHERE prefix = %s AND key = %s"


class Store(BaseStore):
    """It embeds first, so that no transaction stays open while a model answers."""

    supports_ttl = True

    def __init__(self, saver: Saver, attempt_id: str, embedder: Embedder | None = None) -> None:
        self._saver, self._attempt_id, self._embedder = saver, attempt_id, embedder
        self._loop = asyncio.get_running_loop()
        self._is_index_checked = False

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        embedder = self._usable_embedder()
        vectors = self._embed(embedder, *_to_embed(embedder, ops)) if embedder else {}
        return _Tables(self._saver, self._attempt_id, embedder, vectors).batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        embedder = await asyncio.to_thread(self._usable_embedder)
        vectors = await embedder.aembed(*_to_embed(embedder, ops)) if embedder else {}
        return await _Tables(self._saver, self._attempt_id, embedder, vectors).abatch(ops)

    def _usable_embedder(self) -> Embedder | None:
        """None where the worker has found that the database cannot hold vectors."""
        if self._embedder and not self._is_index_checked:
            with self._saver.connection() as connection:
                if not connection.execute(_HAS_INDEX, [self._attempt_id]).rowcount:
                    self._embedder = None
            self._is_index_checked = True
        return self._embedder

    def _embed(self, embedder: Embedder, texts: list[str], queries: list[str]) -> dict[str, Vector]:
        if not (embedder.must_be_awaited and (texts or queries)):
            return embedder.embed(texts, queries)
        awaited = embedder.aembed(texts, queries)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            # On the executor's loop, to which the function's HTTP connections belong.
            return asyncio.run_coroutine_threadsafe(awaited, self._loop).result()
        # An `async` node has made a blocking call, and so holds that loop up.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, awaited).result()


def _to_embed(embedder: Embedder, ops: list[Op]) -> tuple[list[str], list[str]]:
    """The texts of the items that are put, and the queries."""
    texts: list[str] = []
    for op in ops:
        if isinstance(op, PutOp) and op.value is not None and op.index is not False:
            texts += embedder.texts_in(op.value, op.index).values()
    return texts, [op.query for op in ops if isinstance(op, SearchOp) and op.query]


class _Tables(PostgresStore):
    """For one batch, whose texts have these vectors."""

    def __init__(
        self, saver: Saver, attempt_id: str, embedder: Embedder | None, vectors: dict[str, Vector]
    ) -> None:
        index: Any = embedder and {
            "dims": embedder.index.dims,
            "fields": list(embedder.index.fields),
            "embed": lambda texts: [vectors[text] for text in texts],
        }
        super().__init__(saver.conn, index=index)
        self._saver, self._attempt_id = saver, attempt_id

    def _batch_put_ops(self, put_ops: Sequence[tuple[int, PutOp]], cur: Any) -> None:
        super()._batch_put_ops(put_ops, cur)
        for _, op in put_ops:
            place = [".".join(op.namespace), op.key]
            if op.value is None:
                cur.execute(_FORGET_WRITERS, place)
            else:
                cur.execute(_NOTE_WRITER, [*place, self._attempt_id])

    def _prepare_batch_search_queries(self, search_ops: Sequence[tuple[int, SearchOp]]) -> Any:
        """Leaves out the vectors of an earlier model, which Postgres would refuse to compare."""
        queries, to_embed = super()._prepare_batch_search_queries(search_ops)
        if self.index_config:
            join = "JOIN store_vectors sv ON "
            alike = f"{join}vector_dims(sv.embedding) = {self.index_config['dims']:d} AND "
            queries = [(query.replace(join, alike), params) for query, params in queries]
        return queries, to_embed

    @contextmanager
    def _cursor(self, *, pipeline: bool = False) -> Iterator[Any]:
        """Every write asks for a pipeline, which is one transaction."""
        try:
            with (
                self._saver.connection() as connection,
                connection.cursor(binary=True) as cursor,
                connection.pipeline() if pipeline else nullcontext(),
            ):
                if pipeline:
                    connection.execute(_CHECK_LEASE, [self._attempt_id])
                yield cursor
        except psycopg.errors.DivisionByZero:
            raise self._saver.lose("The attempt lost its lease.") from None
