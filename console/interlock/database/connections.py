"""Connections to Postgres on which no wait is endless. No Django.

After a failover, a proxy may keep a connection open and never answer on it. No fixed time can tell
that from a long statement. So a connection whose answer is late asks Postgres, on a second
connection, whether its session is still at work.
"""

import contextlib
import math
import secrets
import select
import threading
import time
from collections.abc import Generator, Iterator
from typing import Any, Self, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import Row, tuple_row

from interlock.conf import variables

Result = TypeVar("Result")

# A frozen process must not keep the audit chain's lock from everyone else.
IDLE_IN_TRANSACTION_SECONDS = 5
# An answer is late after this. A check that gives up too soon costs only a new connection.
_LATE_SECONDS = 2
# Both sides wait for the other, and no byte moves: the request or its answer has been lost.
_LOST_SECONDS = 5
# Postgres cannot be asked either. By then, a worker's leases have ended.
_UNREACHABLE_SECONDS = 15

_AT_WORK = """
    SELECT wait_event_type IS DISTINCT FROM 'Client' FROM pg_stat_activity
    WHERE application_name = %s
"""
_END_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = ANY(%s) AND usename = current_user
"""
# Postgres has no timeout for a session that waits for its client in the middle of a statement.
_END_STUCK_BLOCKERS = """
    SELECT pg_terminate_backend(blocker.pid)
    FROM pg_stat_activity AS own
    JOIN pg_stat_activity AS blocker ON blocker.pid = ANY(pg_blocking_pids(own.pid))
    WHERE own.application_name = %s AND blocker.application_name ~ 'interlock-[0-9a-f]{16}$'
        AND blocker.usename = current_user AND blocker.state = 'active'
        AND blocker.wait_event_type = 'Client' AND blocker.state_change < now() - interval '10s'
"""


class Silent(psycopg.OperationalError):
    """The connection has been closed. What was sent on it may or may not have been committed."""


class _Silences:
    """What this process knows of its connections that went silent."""

    def __init__(self) -> None:
        self.last_at = -math.inf
        # The names of sessions that Postgres may still keep, along with their locks.
        self.abandoned: set[str] = set()
        # So that many late answers take only one more of Postgres's connections.
        self.asking = threading.Lock()


_silences = _Silences()


class Brief(psycopg.Connection[Row]):
    """For quick questions. It changes no setting, and gives up on an answer after a fixed time."""

    _patience: float = variables.CONNECT_SECONDS

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        if "connect_timeout" not in conninfo_to_dict(conninfo):
            options.setdefault("connect_timeout", variables.CONNECT_SECONDS)
        return super().connect(conninfo, **options)

    def wait(self, gen: Generator[Any, Any, Result], *args: Any, **options: Any) -> Result:
        try:
            return super().wait(self._watched(gen), *args, **options)
        except Silent:
            self._give_up()
            raise

    def _watched(self, steps: Generator[Any, Any, Result]) -> Generator[Any, Any, Result]:
        """Passes psycopg's steps on. It sends what the socket is ready for, or 0 after a pause."""
        try:
            wanted = next(steps)
            heard_at = asked_at = time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard_at = asked_at = time.monotonic()
                elif time.monotonic() - asked_at >= _LATE_SECONDS:
                    if self._is_at_work(time.monotonic() - heard_at):
                        heard_at = time.monotonic()
                    asked_at = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result

    def _is_at_work(self, quiet_seconds: float) -> bool:
        """Raises `Silent` once there is no hope of an answer."""
        self._wait_at_most(self._patience, quiet_seconds)
        return False

    def _wait_at_most(self, seconds: float, quiet_seconds: float) -> None:
        # The answer may have come while this process was busy, or frozen.
        if quiet_seconds >= seconds and not self.has_spoken():
            raise Silent(f"Postgres gave no answer for {quiet_seconds:.0f} s.")

    def _give_up(self) -> None:
        self.pgconn.finish()

    def has_spoken(self) -> bool:
        poll = select.poll()
        poll.register(self, select.POLLIN)
        return bool(poll.poll(0))


class Connection(Brief[Row]):
    """Waits while Postgres works on its statement, which Postgres ends after a limit of its own."""

    # As `application_name`. A process id would not do, since a pooler passes sessions on.
    _name = ""
    _opened_at = math.inf
    _is_brief = _is_listening = False
    _address: tuple[str, dict[str, Any]]

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        connection = super().connect(conninfo, **options | {"autocommit": True})
        connection._address = conninfo, options | {"autocommit": True, "row_factory": tuple_row}
        try:
            with connection._briefly(variables.CONNECT_SECONDS):
                connection._set_up()
                _end_abandoned(connection)
        except BaseException:
            connection.close()
            raise
        connection._opened_at = time.monotonic()
        connection.autocommit = options.get("autocommit", False)
        return connection

    def _set_up(self) -> None:
        """With statements, since PgBouncer refuses settings among the start-up parameters."""
        given = (self.info.parameter_status("application_name") or "")[:36]
        self._name = f"{given} interlock-{secrets.token_hex(8)}".strip()
        limits = {
            "idle_in_transaction_session_timeout": f"{IDLE_IN_TRANSACTION_SECONDS}s",
            "statement_timeout": f"{variables.statement_seconds()}s",
            # Postgres overrates a recursive query, and would compile it for longer than it runs.
            "jit": "off",
        }
        chosen = self.pgconn.options.decode()
        settings = {name: value for name, value in limits.items() if name not in chosen}
        settings["application_name"] = self._name
        self.execute(
            "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) "
            "AS setting (name, value)",
            [list(settings), list(settings.values())],
            prepare=False,
        )

    @property
    def is_suspect(self) -> bool:
        """Whether another connection has gone silent since this one was opened."""
        return self._opened_at < _silences.last_at

    def check(self) -> None:
        """For an idle connection in autocommit. Soon raises unless Postgres answers on it."""
        if self.is_suspect:
            self.close()
            raise Silent("Another connection to Postgres has gone silent.")
        with self._briefly(_LATE_SECONDS):
            self.execute("", prepare=False)

    def notifies(self, **options: Any) -> Generator[psycopg.Notify, None, None]:
        """Checks the connection if nothing comes, since a silent one would look the same."""
        self._is_listening = True
        try:
            heard = list(super().notifies(**options))
        finally:
            self._is_listening = False
        if not heard:
            self.check()
        yield from heard

    def close(self) -> None:
        if self.is_suspect and not self.closed:
            _silences.abandoned.add(self._name)
        super().close()

    @contextlib.contextmanager
    def _briefly(self, seconds: float) -> Iterator[None]:
        self._is_brief, self._patience = True, seconds
        try:
            yield
        finally:
            self._is_brief = False

    def _is_at_work(self, quiet_seconds: float) -> bool:
        if self._is_listening:
            return True
        if self._is_brief:
            return super()._is_at_work(quiet_seconds)
        began = time.monotonic()
        try:
            sessions = self._ask_postgres()
        except psycopg.Error:
            self._wait_at_most(_UNREACHABLE_SECONDS, quiet_seconds + time.monotonic() - began)
            return False
        if not any(sessions):
            self._wait_at_most(_LOST_SECONDS if sessions else 0, quiet_seconds)
        return any(sessions)

    def _ask_postgres(self) -> list[bool]:
        """Whether this connection's session is at work. Empty if there is no such session."""
        if not _silences.asking.acquire(timeout=_LATE_SECONDS):
            raise Silent("Postgres has not answered another thread yet.")
        try:
            conninfo, options = self._address
            with Brief.connect(conninfo, **options) as second:
                _end_abandoned(second)
                second.execute(_END_STUCK_BLOCKERS, [self._name])
                return [at_work for (at_work,) in second.execute(_AT_WORK, [self._name])]
        finally:
            _silences.asking.release()

    def _give_up(self) -> None:
        # One that was opened before the last silence is no news, and casts no doubt on newer ones.
        if self._opened_at < math.inf and not self.is_suspect:
            _silences.last_at = time.monotonic()
        _silences.abandoned.add(self._name)
        super()._give_up()


def _end_abandoned(database: psycopg.Connection[Any]) -> None:
    """Frees their locks, and keeps a commit that a proxy has held back from arriving late."""
    if names := list(_silences.abandoned):
        with contextlib.suppress(psycopg.errors.InsufficientPrivilege):
            database.execute(_END_SESSIONS, [names], prepare=False)
        _silences.abandoned.difference_update(names)


def connect(url: str, **options: Any) -> Connection[Any]:
    """In autocommit."""
    return Connection.connect(url, autocommit=True, **options)
