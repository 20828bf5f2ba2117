"""LangGraph's Postgres store, on the checkpointer's connection and behind its fence."""

from contextlib import AbstractContextManager
from typing import Any

from langgraph.store.postgres import PostgresStore

from interlock.runtime.langgraph.persistence.checkpoints import FencedSaver


class Store(PostgresStore):
    def __init__(self, saver: FencedSaver) -> None:
        super().__init__(saver.conn)
        self._saver = saver

    def _cursor(self, *, pipeline: bool = False) -> AbstractContextManager[Any]:  # type: ignore[override]
        return self._saver.cursor(writes=pipeline)
