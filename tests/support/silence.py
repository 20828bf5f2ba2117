"""A proxy on loopback that can go silent, as one does in front of a server that has failed over."""

import asyncio
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from psycopg.conninfo import conninfo_to_dict


@dataclass(eq=False)
class _Link:
    client: asyncio.StreamWriter
    server: asyncio.StreamWriter | None = None
    is_silent: bool = False


def _socket_of(postgres_url):
    parts = conninfo_to_dict(postgres_url)
    return f"{parts['host']}/.s.PGSQL.{parts['port']}"


class SilentProxy:
    """A silent connection stays open at both ends. What is sent on it is read, and dropped."""

    def __init__(self, socket_path):
        self._path = str(socket_path)
        self._links = set()
        self._last_words = None
        # Whether new connections are silent too.
        self.is_down = False
        self.bytes_a_second = None
        self.silent_at = 0.0
        self.has_tripped = threading.Event()

    @classmethod
    def before_postgres(cls, url):
        """`url` leads to a Unix socket. The proxy's own `url` is for the same database."""
        parts = conninfo_to_dict(url)
        proxy = cls(_socket_of(url))
        proxy._url = f"postgresql://{parts['user']}@127.0.0.1:{{}}/{parts['dbname']}"
        return proxy

    @property
    def url(self):
        return self._url.format(self.port)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1"))
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def lead_to_postgres(self, url):
        """New connections go to this other server."""
        self._path = _socket_of(url)

    def go_silent(self):
        """Every connection that is open now. New ones work."""
        self._last_words, self.silent_at = None, time.monotonic()
        for link in self._links.copy():
            link.is_silent = True

    def go_silent_at(self, words, *, delivered):
        """As soon as a client sends these bytes. If they are delivered, only the answer is lost."""
        self.has_tripped.clear()
        self._is_delivered, self._last_words = delivered, words

    def forget_silent(self):
        """Closes the silent connections at last."""
        for link in self._links.copy():
            if link.is_silent:
                self._loop.call_soon_threadsafe(self._drop, link)

    async def _serve(self, reader, writer):
        self._links.add(link := _Link(writer, is_silent=self.is_down))
        try:
            answers, link.server = await asyncio.open_unix_connection(self._path)
        except OSError:
            self._drop(link)
            return
        await asyncio.gather(
            self._pass_on(link, reader, link.server), self._pass_on(link, answers, writer)
        )

    async def _pass_on(self, link, reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                if link.is_silent:
                    continue
                if writer is link.server and self._last_words and self._last_words in data:
                    self.go_silent()
                    self.has_tripped.set()
                    if not self._is_delivered:
                        continue
                writer.write(data)
                await writer.drain()
                if self.bytes_a_second:
                    await asyncio.sleep(len(data) / self.bytes_a_second)
        if not link.is_silent:
            self._drop(link)

    def _drop(self, link):
        self._links.discard(link)
        for writer in filter(None, (link.client, link.server)):
            writer.close()

    async def _close(self):
        self._server.close()
        for link in self._links.copy():
            for writer in filter(None, (link.client, link.server)):
                writer.transport.abort()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
