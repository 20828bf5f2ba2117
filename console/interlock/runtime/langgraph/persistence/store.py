"""LangGraph's Postgres store, closed to an attempt that has lost its run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import psycopg
from langgraph.store.postgres import PostgresStore

from interlock.runtime.langgraph.persistence.checkpoints import Saver

# It fails, and takes the writes behind it along, unless the attempt holds its run.
_CHECK_LEASE = """
SELECT 1 / count(*) FROM (
    SELECT FROM interlock_attempt WHERE id = %s AND ended_at IS NULL AND lease_expires_at > now()
    FOR KEY SHARE
) AS held
"""


class Store(PostgresStore):
    def __init__(self, saver: Saver, attempt_id: str) -> None:
        super().__init__(saver.conn)
        self._saver, self._attempt_id = saver, attempt_id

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
