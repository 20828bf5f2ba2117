"""Several prepared statements in one round trip, on libpq's pipeline mode. No Django.

psycopg's own pipeline spends longer on a small statement than Postgres does.
"""

import itertools
import re
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult
from psycopg.waiting import Wait

from interlock.database.connections import IDLE_IN_TRANSACTION_SECONDS

Rows = list[Any]

# libpq writes more than this in pieces. Postgres does not count the wait for the next piece as idle
# time, so a process that froze between two would keep its transaction's locks.
_ONE_WRITE = 8000
# Postgres does count as idle the time in which a large value arrives. It may come this slowly.
_BYTES_A_SECOND = 2**20


class _Statement:
    def __init__(self, text: str, name: bytes, connection: psycopg.Connection[Any]) -> None:
        numbers = itertools.count(1)
        self.text = re.sub("%[%s]", lambda m: "%" if m[0] == "%%" else f"${next(numbers)}", text)
        self.name, self.is_prepared = name, False
        self.transformer = Transformer(connection)
        self._has_loaders = False

    def rows(self, result: PGresult) -> Rows:
        if not result.ntuples:
            return []
        self.transformer.set_pgresult(result, set_loaders=not self._has_loaders)
        self._has_loaders = True
        try:
            return self.transformer.load_rows(0, result.ntuples, tuple)
        finally:
            self.transformer.set_pgresult(None, set_loaders=False)


class _Waiting(NamedTuple):
    statement: _Statement
    values: Sequence[Any]
    formats: Any

    @property
    def size(self) -> int:
        """At least its bytes on the wire."""
        text = 0 if self.statement.is_prepared else len(self.statement.text)
        return 100 + text + sum(6 + len(value or b"") for value in self.values)


class Batch:
    """A connection's statements that are still to be sent. Postgres runs them in order, each with
    a snapshot of its own, and skips those after an error. Outside a transaction they make one."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._statements: dict[str, _Statement] = {}
        self._waiting: list[_Waiting] = []

    @classmethod
    def of(cls, connection: psycopg.Connection[Any]) -> "Batch":
        if "batch" not in (kept := vars(connection)):
            kept["batch"] = cls(connection)
        batch: Batch = kept["batch"]
        return batch

    def __len__(self) -> int:
        return len(self._waiting)

    def execute(self, text: str, params: Sequence[Any] = ()) -> None:
        """Adds a statement. Its text stays prepared for good."""
        if (statement := self._statements.get(text)) is None:
            name = b"interlock_%d" % len(self._statements)
            statement = self._statements[text] = _Statement(text, name, self._connection)
        kinds = [PyFormat.BINARY if type(each) is bytes else PyFormat.TEXT for each in params]
        values = statement.transformer.dump_sequence(params, kinds)
        self._waiting.append(_Waiting(statement, values, statement.transformer.formats))

    def clear(self) -> None:
        self._waiting = []

    def send(self, *, in_transaction: bool = False) -> Rows:
        """Returns the last statement's rows, or raises the first error."""
        waiting, self._waiting = self._waiting, []
        new = list(dict.fromkeys(each for each, *_ in waiting if not each.is_prepared))
        if in_transaction and sum(each.size for each in waiting) > _ONE_WRITE:
            for statement in new:
                self._round_trip([statement], [])
            return [self._send_alone(each) for each in waiting][-1]
        return self._round_trip(new, waiting)

    def _send_alone(self, waiting: _Waiting) -> Rows:
        if seconds := waiting.size // _BYTES_A_SECOND:
            self._connection.execute(
                "SELECT set_config(name, %s, true) FROM pg_settings "
                "WHERE name = 'idle_in_transaction_session_timeout' "
                "AND setting::int BETWEEN 1 AND %s",
                [str(limit := 1000 * (IDLE_IN_TRANSACTION_SECONDS + seconds)), limit],
            )
        return self._round_trip([], [waiting])

    def _round_trip(self, new: list[_Statement], waiting: list[_Waiting]) -> Rows:
        try:
            results = self._exchange(new, waiting)
        except BaseException:
            # Nobody can say what state the connection is in.
            self._connection.pgconn.finish()
            raise
        for statement, result in zip(new, results, strict=False):
            statement.is_prepared = result.status == ExecStatus.COMMAND_OK
        self._raise_first_error(results)
        return waiting[-1].statement.rows(results[-1]) if waiting else []

    def _exchange(self, new: list[_Statement], waiting: list[_Waiting]) -> list[PGresult]:
        wire = self._connection.pgconn
        wire.enter_pipeline_mode()
        for statement in new:
            wire.send_prepare(statement.name, statement.text.encode())
        for statement, values, formats in waiting:
            wire.send_query_prepared(statement.name, values, formats)
        wire.pipeline_sync()
        while wire.flush():
            self._wait(Wait.RW)
        results: list[PGresult] = []
        try:
            while (result := self._next()).status != ExecStatus.PIPELINE_SYNC:
                results.append(result)
        except psycopg.OperationalError:
            # Postgres may have said why it was leaving.
            self._raise_first_error(results)
            raise
        wire.exit_pipeline_mode()
        return results

    def _next(self) -> PGresult:
        wire = self._connection.pgconn
        # None comes after each statement's result. Twice in a row, nothing more will come.
        for _ in range(2):
            while wire.is_busy():
                self._wait(Wait.R)
            if (result := wire.get_result()) is not None:
                return result
        raise psycopg.OperationalError("The connection to Postgres was lost.")

    def _wait(self, events: Wait) -> None:
        """Through the connection, which notices if Postgres has gone silent."""

        def until_ready() -> Generator[Wait, Any, None]:
            while not (yield events):
                pass

        self._connection.wait(until_ready())
        self._connection.pgconn.consume_input()

    @staticmethod
    def _raise_first_error(results: list[PGresult]) -> None:
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
