"""Stops Daphne from reading a body that is too large. It reads each whole before the app runs."""

import asyncio
import io
from typing import Any
from urllib.parse import unquote

from daphne import http_protocol

from interlock.serving import sizes

# Browsers and httpx read the answer only once they have sent everything. Closing on them would
# reset the connection, and lose the answer. So what they send is thrown away, for this long.
_LINGER_SECONDS = 30


def install() -> None:
    """Daphne has no setting for the class of its requests."""
    http_protocol.WebRequest = _Request


class _Request(http_protocol.WebRequest):  # type: ignore[misc]
    """One that is too large goes to the app at once, with its length and without its body.

    The app refuses it by that length, in the form that the route's callers can show.
    """

    def __init__(self, *args: Any) -> None:
        # Twisted would parse each upload on the event loop, for a result that nothing reads.
        super().__init__(*args, parsePOSTFormSubmission=False)
        self._size = self._largest = 0
        self._is_refused = False

    def gotLength(self, length: int | None) -> None:
        """The headers are in. The length is None for a body in chunks."""
        path = unquote(self.channel._path.partition(b"?")[0].decode("latin-1"))
        self._largest = sizes.largest(self.channel._command.decode("latin-1").upper(), path)
        if length and length > self._largest:
            self._refuse(length)
        else:
            super().gotLength(length)

    def handleContentChunk(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._size += len(data)
        if self._size > self._largest:
            self.content.close()
            self._refuse(self._size)
        else:
            super().handleContentChunk(data)

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        """The body is in."""
        if self._is_refused:
            return
        if self._size:
            self._declare(self._size)
        super().requestReceived(command, path, version)

    def _declare(self, size: int) -> None:
        self.requestHeaders.removeHeader(b"Transfer-Encoding")
        self.requestHeaders.setRawHeaders(b"Content-Length", [b"%d" % size])

    def _refuse(self, size: int) -> None:
        self._is_refused, self.content = True, io.BytesIO()
        self._declare(size)
        # Twisted would answer the first with "100 Continue", and Daphne the second with a socket.
        self.requestHeaders.removeHeader(b"Expect")
        self.requestHeaders.removeHeader(b"Upgrade")
        self.responseHeaders.setRawHeaders(b"Connection", [b"close"])
        channel = self.channel
        channel.persistent = False
        channel.dataReceived = channel.rawDataReceived = lambda data: None
        channel.loseConnection = lambda: _linger(channel.transport)
        super().requestReceived(channel._command, channel._path, channel._version)


def _linger(transport: Any) -> None:
    transport.loseWriteConnection()
    asyncio.get_running_loop().call_later(_LINGER_SECONDS, transport.abortConnection)
