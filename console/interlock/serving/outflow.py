"""Keeps what a client has not read out of memory, and drops a client that reads nothing.

Daphne takes whatever it is given to send, and Twisted would hold all of that for ever. Here it
waits in a temporary file. So an answer never waits for its client while it holds a thread or a
database connection. Streams and sockets, which hold neither, call `taken` before they make more.
"""

import asyncio
import logging
import os
import socket
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import IO, Any

from django.conf import settings
from twisted.internet import tcp

logger = logging.getLogger(__name__)

# Most pages and answers are smaller, and never touch the disk.
_IN_MEMORY = 128 * 1024
_EXTENSION = "interlock.connection"


def install() -> None:
    """Daphne has no setting for its connections, and does not hand them to the app."""
    # Importing this installs Daphne's event loop.
    from daphne.server import Server

    create_application = Server.create_application

    def with_connection(server: Any, protocol: Any, scope: dict[str, Any]) -> Any:
        scope["extensions"] = {_EXTENSION: protocol.transport}
        return create_application(server, protocol, scope)

    Server.create_application = with_connection
    tcp.Port.transport = Connection  # type: ignore[assignment]


async def taken(scope: Mapping[str, Any]) -> None:
    """Waits until all that was sent has left this process, or the client is gone."""
    if connection := _connection_of(scope):
        await connection.is_empty.wait()


def allow_pause(scope: Mapping[str, Any], seconds: float | None) -> None:
    """Sets how long this client may read nothing. None is the usual time."""
    if connection := _connection_of(scope):
        connection.patience = seconds or settings.SEND_SECONDS


def _connection_of(scope: Mapping[str, Any]) -> "Connection | None":
    found = scope.get("extensions", {}).get(_EXTENSION)
    return found if isinstance(found, Connection) else None


class _Backlog:
    """Bytes in a file that has no name, followed by those that are not yet in it."""

    def __init__(self) -> None:
        self.unsaved = bytearray()
        self._file: IO[bytes] | None = None
        self._start = self._end = 0

    def __len__(self) -> int:
        return self._end - self._start + len(self.unsaved)

    def save(self) -> None:
        # With a full disk they stay in memory, since people must still get their pages.
        with suppress(OSError):
            while self.unsaved:
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                written = os.pwrite(self._file.fileno(), self.unsaved, self._end)
                self._end += written
                del self.unsaved[:written]

    def take(self, most: int) -> bytes:
        if self._file and self._start < self._end:
            data = os.pread(self._file.fileno(), most, self._start)
            self._start += len(data)
        else:
            data = bytes(self.unsaved[:most])
            del self.unsaved[:most]
        if not self:
            self.clear()
        return data

    def clear(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._start, self._end, self.unsaved = None, 0, 0, bytearray()


class Connection(tcp.Server):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.patience: float = settings.SEND_SECONDS
        self.is_empty = asyncio.Event()
        self.is_empty.set()
        self._backlog = _Backlog()
        # What Twisted has been given, and has not yet sent.
        self._in_memory = 0
        self._moved_at = 0.0
        self._timer: Any = None
        # The kernel would take megabytes, and a slow reader would seem to take nothing for long.
        # Python from conda-forge has no name for this option, which is 25 on Linux.
        most_unsent = getattr(socket, "TCP_NOTSENT_LOWAT", 25)
        with suppress(OSError):
            self.socket.setsockopt(socket.IPPROTO_TCP, most_unsent, _IN_MEMORY)

    def write(self, data: bytes) -> None:
        if not data or not self.connected or self._writeDisconnected:
            return
        if self.is_empty.is_set():
            self.is_empty.clear()
            self._moved_at = self.reactor.seconds()
            self._timer = self._timer or self.reactor.callLater(settings.SEND_SECONDS, self._check)
        if not self._backlog and self._in_memory + len(data) <= _IN_MEMORY:
            self._hand_over(data)
            return
        # Saved together, since each system call may wait for the interpreter's lock afterwards.
        if not self._backlog.unsaved:
            self.reactor.callLater(0, self._backlog.save)
        self._backlog.unsaved += data
        self._top_up()

    def writeSequence(self, iovec: Iterable[bytes]) -> None:
        self.write(b"".join(iovec))

    def writeSomeData(self, data: bytes) -> Any:
        """Twisted takes the connection for drained if it has nothing left after this call."""
        sent = super().writeSomeData(data)
        if isinstance(sent, int) and sent > 0:
            self._in_memory -= sent
            self._moved_at = self.reactor.seconds()
            self._top_up()
            if not self._in_memory:
                self.is_empty.set()
        return sent

    def connectionLost(self, reason: Any) -> None:
        self._backlog.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None
        super().connectionLost(reason)
        self.is_empty.set()

    def _hand_over(self, data: bytes) -> None:
        self._in_memory += len(data)
        super().write(data)  # type: ignore[no-untyped-call]

    def _top_up(self) -> None:
        if self._backlog and self._in_memory < _IN_MEMORY // 4:
            self._hand_over(self._backlog.take(_IN_MEMORY - self._in_memory))

    def _check(self) -> None:
        self._timer = None
        if self.is_empty.is_set():
            return
        left = self._moved_at + self.patience - self.reactor.seconds()
        if left > 0:
            self._timer = self.reactor.callLater(min(left, settings.SEND_SECONDS), self._check)
        else:
            logger.info("Dropped a client that has read nothing for %d s", self.patience)
            self.abortConnection()  # type: ignore[no-untyped-call]
