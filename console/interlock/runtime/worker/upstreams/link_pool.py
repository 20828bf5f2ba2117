"""A worker's connections to one MCP server.

Each call has one to itself. For a command that is a process, so a kill hits no other call.
"""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from interlock.protocol.upstreams import Upstream
from interlock.protocol.values import Json
from interlock.runtime.worker.upstreams.commands import Site
from interlock.runtime.worker.upstreams.links import Link, Unreachable

logger = logging.getLogger(__name__)

_MOST_PROCESSES = 8
_MOST_SESSIONS = 32
# Most calls end sooner than another process could start.
_PATIENCE_SECONDS = 0.25
_BUSY_SECONDS = 30
_IDLE_SECONDS = 60


class LinkPool:
    def __init__(self, upstream: Upstream, site: Site) -> None:
        self._upstream, self._site = upstream, site
        self._turns = asyncio.Semaphore(_MOST_PROCESSES if upstream.command else _MOST_SESSIONS)
        self._moved_at = time.monotonic()
        # With the moment at which each came back. The latest is used first, so that calls which
        # follow each other meet the same process, and what it remembers.
        self._idle: list[tuple[Link, float]] = []
        self._lent = 0
        # Those who have a connection or wait for one.
        self._users = 0
        self._opening: asyncio.Task[str] | None = None
        self._changed = asyncio.Event()
        self._closing: set[asyncio.Task[Any]] = set()

    async def take(self) -> tuple[Link, dict[str, Json]]:
        """A connection that has just answered, and the tools that it named. `give_back` is due."""
        self._users += 1
        try:
            await self._wait_for_turn()
            try:
                return await self._one_that_answers()
            except BaseException:
                self._end_turn()
                raise
        except BaseException:
            self._users -= 1
            raise

    def give_back(self, link: Link) -> None:
        self._users -= 1
        self._lent -= 1
        if not link.is_closed:
            self._idle.append((link, time.monotonic()))
        self._end_turn()

    def warm_up(self) -> None:
        """Some clients give up sooner than a command starts."""
        if self._upstream.command and not self._idle:
            self._opening = self._opening or asyncio.create_task(self._open())

    def trim(self, *, is_wanted: bool) -> bool:
        """Closes idle connections, all but one if the server is wanted. True if any is left."""
        if is_wanted:
            self._close_idle(since=time.monotonic() - _IDLE_SECONDS, but=1)
        elif not self._users:
            self._close_idle(since=time.monotonic(), but=0)
        return bool(self._idle or self._users or self._opening or self._closing)

    def _close_idle(self, *, since: float, but: int) -> None:
        while len(self._idle) > but and self._idle[0][1] <= since:
            self._in_background(self._idle.pop(0)[0].close())

    async def _wait_for_turn(self) -> None:
        """In order of arrival, and for as long as the queue moves."""
        turn = asyncio.ensure_future(self._turns.acquire())
        while not (await asyncio.wait([turn], timeout=_BUSY_SECONDS))[0]:
            if time.monotonic() - self._moved_at >= _BUSY_SECONDS and turn.cancel():
                raise Unreachable("it is busy with other calls")

    def _end_turn(self) -> None:
        self._moved_at = time.monotonic()
        self._turns.release()
        self._wake()

    async def _one_that_answers(self) -> tuple[Link, dict[str, Json]]:
        began = time.monotonic()
        while True:
            link, idle_since = await self._next()
            try:
                return link, await link.tools()
            except Unreachable:
                self._lent -= 1
                if idle_since > began:
                    raise
                # It may only have gone stale, and so may those that have been idle for longer.
                self._close_idle(since=began, but=0)

    async def _next(self) -> tuple[Link, float]:
        began = time.monotonic()
        while not self._idle:
            is_stuck = time.monotonic() - max(began, self._moved_at) >= _PATIENCE_SECONDS
            if not self._opening and (is_stuck or not self._lent):
                self._opening = asyncio.create_task(self._open())
            opening = self._opening
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._changed.wait()
            if opening and opening.done() and opening.result() and not self._idle:
                raise Unreachable(opening.result())
        self._lent += 1
        return self._idle.pop()

    async def _open(self) -> str:
        """Returns why it failed, if it did."""
        link = Link(self._upstream, self._site)
        try:
            await link.open()
            self._idle.insert(0, (link, time.monotonic()))
            return ""
        except Unreachable as error:
            logger.warning("The MCP server %s is not available: %s.", self._upstream.name, error)
            return str(error)
        finally:
            self._opening = None
            self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _in_background(self, closing: Coroutine[Any, Any, bool]) -> None:
        task = asyncio.create_task(closing)
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
