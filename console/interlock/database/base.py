"""Django's Postgres backend, with a cheaper check of pooled connections, and fewer round trips."""

import time
from collections.abc import Sequence
from typing import Any

import psycopg
from django.db import DEFAULT_DB_ALIAS
from django.db.backends.postgresql import base
from psycopg.pq import TransactionStatus

from interlock.database import lanes
from interlock.database.batches import Batch, Rows

# A connection that was in use this recently is not checked again.
_FRESH_SECONDS = 0.25


class DatabaseWrapper(base.DatabaseWrapper):
    @property
    def pool(self) -> Any:
        """The pool of the current lane, or else the shared one."""
        lane = lanes.current()
        if lane is None or self.alias != DEFAULT_DB_ALIAS:
            return super().pool
        if made := self._connection_pools.get(lane.name):  # type: ignore[attr-defined]
            return made
        # Django keeps one pool for each alias.
        options = self.settings_dict["OPTIONS"]
        sized = options | {"pool": options["pool"] | {"max_size": lane.connections}}
        return type(self)(self.settings_dict | {"OPTIONS": sized}, alias=lane.name).pool

    def get_new_connection(self, conn_params: Any) -> Any:
        connection = super().get_new_connection(conn_params)
        used_at = vars(connection).get("used_at", 0)
        is_fresh = time.monotonic() - used_at < _FRESH_SECONDS
        if not self.pool or (is_fresh and not connection.is_suspect):
            return connection
        try:
            # The pool rolls back a connection that was closed in a transaction, but leaves
            # autocommit off. The check would then begin a transaction.
            connection.autocommit = True
            connection.check()
        except psycopg.Error:
            # The others died with it. The pool's own check would find them one by one, and
            # sleep longer after each.
            self.pool.drain()
            self.pool.putconn(connection)
            return super().get_new_connection(conn_params)
        return connection

    def queue(self, statement: str, params: Sequence[Any]) -> None:
        """It goes to Postgres ahead of the next statement of any kind, or with the commit."""
        self.validate_no_broken_transaction()
        if self.connection is None:
            self.ensure_connection()
        if self.queries_logged:
            self.queries_log.append({"sql": statement, "time": "0"})
        batch = Batch.of(self.connection)
        with self.wrap_database_errors:
            if not (batch or self.autocommit or self._has_begun()):
                batch.execute("BEGIN")
            batch.execute(statement, params)

    def send(self) -> Rows:
        """Returns the rows of the last statement that was queued."""
        if self.connection is None or not (batch := Batch.of(self.connection)):
            return []
        try:
            with self.wrap_database_errors:
                return batch.send(in_transaction=not self.autocommit)
        except BaseException:
            # Where the error came before BEGIN, Postgres would not refuse what follows.
            self.needs_rollback |= self.in_atomic_block and not self._has_begun()
            raise

    def _has_begun(self) -> bool:
        return bool(self.connection.pgconn.transaction_status != TransactionStatus.IDLE)

    def _drop_queued(self) -> None:
        if self.connection is not None:
            Batch.of(self.connection).clear()

    def _cursor(self, name: str | None = None) -> Any:
        self.send()
        return super()._cursor(name)  # type: ignore[misc]

    def _commit(self) -> None:
        if self.connection is not None and Batch.of(self.connection):
            self.queue("COMMIT", ())
            self.send()
        else:
            super()._commit()  # type: ignore[misc]

    def _rollback(self) -> None:
        self._drop_queued()
        super()._rollback()  # type: ignore[misc]

    def _savepoint_rollback(self, sid: str) -> None:
        # Making the savepoint sent all that was queued before it.
        self._drop_queued()
        super()._savepoint_rollback(sid)  # type: ignore[misc]

    def _close(self) -> None:
        self._drop_queued()
        if self.connection is not None:
            self.connection.used_at = time.monotonic()
        super()._close()  # type: ignore[misc]
