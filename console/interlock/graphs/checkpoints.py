"""The Postgres checkpointer, closed to an attempt that has lost its run."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.pregel._loop import PregelLoop
from psycopg.rows import DictRow, dict_row

from interlock.config import CONNECT_SECONDS


class CheckpointsLost(BaseException):
    """The attempt cannot go on, through no fault of the agent. No retry policy may catch it."""


def create_tables(database_url: str) -> None:
    with PostgresSaver.from_conn_string(database_url) as saver:
        saver.setup()


async def connect(database_url: str) -> psycopg.AsyncConnection[DictRow]:
    return await psycopg.AsyncConnection.connect(
        database_url, autocommit=True, row_factory=dict_row, connect_timeout=CONNECT_SECONDS
    )


class FencedSaver(AsyncPostgresSaver):
    def __init__(self, connection: psycopg.AsyncConnection[DictRow], attempt_id: str) -> None:
        super().__init__(connection)
        self.attempt_id = attempt_id
        self.lost = ""

    @asynccontextmanager
    async def _cursor(
        self, *, pipeline: bool = False
    ) -> AsyncIterator[psycopg.AsyncCursor[DictRow]]:
        """Every write asks for a pipeline, which is one transaction."""
        try:
            async with super()._cursor(pipeline=pipeline) as cursor:
                if pipeline:
                    await cursor.execute(
                        "SELECT FROM interlock_attempt WHERE id = %s AND ended_at IS NULL "
                        "AND lease_expires_at > now() FOR KEY SHARE",
                        [self.attempt_id],
                    )
                    if await cursor.fetchone() is None:
                        self.lost = "The attempt lost its lease."
                        raise CheckpointsLost(self.lost)
                yield cursor
        except psycopg.OperationalError as error:
            if not (isinstance(self.conn, psycopg.AsyncConnection) and self.conn.closed):
                raise
            self.lost = "The connection to Postgres was lost."
            raise CheckpointsLost(self.lost) from error


class _AlreadySaved:
    def result(self) -> None:
        return None

    def __await__(self) -> Iterator[None]:
        return iter(())


def allow_subgraphs_without_checkpoints() -> None:
    """With durability="sync", such a subgraph waits for a save that it never started."""
    PregelLoop._put_checkpoint_fut = _AlreadySaved()  # type: ignore[assignment]
