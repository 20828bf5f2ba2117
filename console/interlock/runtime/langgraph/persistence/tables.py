"""Makes the tables of LangGraph's checkpointer and store."""

from contextlib import suppress

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.postgres import PostgresStore
from psycopg.rows import dict_row
from psycopg.sql import SQL, Identifier

from interlock.database import connections


def create_tables(database_url: str) -> None:
    for kind, table in (
        (PostgresSaver, "checkpoint_migrations"),
        (PostgresStore, "store_migrations"),
    ):
        # `setup` needs the right to create tables even when there is nothing to do.
        if _migrations_done(database_url, table) < len(kind.MIGRATIONS):
            with connections.connect(database_url, row_factory=dict_row) as database:
                kind(database).setup()


def _migrations_done(database_url: str, table: str) -> int:
    with connections.connect(database_url) as database, suppress(psycopg.errors.UndefinedTable):
        return database.execute(SQL("SELECT FROM {}").format(Identifier(table))).rowcount
    return 0
