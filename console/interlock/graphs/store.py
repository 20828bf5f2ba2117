"""LangGraph's Postgres store, on the checkpointer's connection and behind its fence."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from langgraph.store.base import Op, Result
from langgraph.store.postgres.aio import AsyncPostgresStore

from interlock.graphs.checkpoints import FencedSaver
from interlock.graphs.guard import Halted


class _Store(AsyncPostgresStore):
    def __init__(self, saver: FencedSaver) -> None:
        super().__init__(saver.conn)
        self._saver = saver

    def _cursor(self, *, pipeline: bool = False) -> AbstractAsyncContextManager[Any]:  # type: ignore[override]
        return self._saver._cursor(pipeline=pipeline)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        try:
            return await super().abatch(ops)
        except Halted as halted:
            # The store's batching task hands only an `Exception` on, and its callers would hang.
            raise RuntimeError(str(halted)) from None


@asynccontextmanager
async def opened(saver: FencedSaver) -> AsyncIterator[AsyncPostgresStore]:
    store = _Store(saver)
    try:
        yield store
    finally:
        # Left alone, its batching task would count as work that the attempt left running.
        if store._task and store._task.cancel():
            await asyncio.wait([store._task])
