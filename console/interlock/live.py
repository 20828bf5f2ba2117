"""Hints to open pages, sent after the commit. A page that misses one catches up by polling."""

import asyncio
import functools
import logging
import threading
from collections.abc import AsyncIterator
from typing import Any
from uuid import UUID

import redis
from channels.layers import get_channel_layer
from django.conf import settings
from django.db import connections
from redis.backoff import NoBackoff
from redis.retry import Retry

GROUP = "pages"
# Nobody should wait long on Redis for something that is only a hint.
_REDIS_SECONDS = 1
_BATCH_SECONDS = 0.1
# After this long without a hint, a subscription is tried, and has as long again to answer.
_QUIET_SECONDS = 5

_Hint = dict[str, object]

logger = logging.getLogger(__name__)


def run_changed(run_id: UUID, *, inbox: bool = False) -> None:
    _send({"type": "run.changed", "run_id": str(run_id), "inbox": inbox})


def run_started(run_id: UUID, thread_id: UUID) -> None:
    """The page of a thread does not know the run yet, so this hint names both."""
    _send({"type": "run.changed", "run_id": str(run_id), "inbox": False, "thread": str(thread_id)})


def leg_changed(run_id: UUID) -> None:
    _send({"type": "leg.changed", "run_id": str(run_id)})


def review_closed(review_id: UUID) -> None:
    """For a caller that is waiting for it."""
    _send({"type": "review.closed", "review_id": str(review_id)})


def person_changed(person_id: int) -> None:
    _send({"type": "person.changed", "person_id": person_id})


def everything_changed() -> None:
    _send({"type": "anything"})


def redis_answers() -> bool:
    try:
        return bool(_client().ping())
    except redis.RedisError:
        return False


async def subscription() -> AsyncIterator[list[dict[str, Any]]]:
    """Yields hints as they come. Raises `RedisError` or `OSError` if Redis is gone, or silent."""
    layer = get_channel_layer()
    try:
        async with asyncio.timeout(_QUIET_SECONDS):
            channel = await layer.new_channel()
            await layer.group_add(GROUP, channel)
        # Subscribe, then take a snapshot: a change between the two would be missed.
        yield [{"type": "anything"}]
        while True:
            if hints := await _receive(layer, channel):
                yield hints
    except (redis.RedisError, OSError):
        # Closes its connections, so that the next subscription makes new ones.
        await layer.flush()
        raise


async def _receive(layer: Any, channel: str) -> list[dict[str, Any]]:
    receiving = asyncio.ensure_future(layer.receive(channel))
    try:
        if not (await asyncio.wait([receiving], timeout=_QUIET_SECONDS))[0]:
            async with asyncio.timeout(_QUIET_SECONDS):
                await layer.send(channel, {"hints": []})
                await asyncio.wait([receiving])
        hints: list[dict[str, Any]] = receiving.result()["hints"]
        return hints
    finally:
        if receiving.cancel():
            await asyncio.wait([receiving])


class _Hints(list[_Hint]):
    """Those of one transaction."""

    def release(self) -> None:
        _outlet.add(self)


class _Outlet:
    """A process's hints. A thread sends them, so that no commit waits for Redis.

    Each message wakes every web process, so a run's progress waits a moment for more of its kind.
    """

    def __init__(self) -> None:
        self._waiting: list[_Hint] = []
        self._is_urgent = threading.Event()
        self._is_sending = False
        self._lock = threading.Lock()

    def add(self, hints: list[_Hint]) -> None:
        with self._lock:
            self._waiting += [hint for hint in hints if hint not in self._waiting]
            if any(hint["type"] != "run.changed" for hint in hints):
                self._is_urgent.set()
            if not self._is_sending:
                # No daemon, so that a command's hints go out before it exits.
                threading.Thread(target=self._send_all, name="hints", daemon=False).start()
                self._is_sending = True

    def _send_all(self) -> None:
        while hints := self._next_batch():
            try:
                _loop().run_until_complete(_publish(hints))
            except Exception as error:
                logger.info("Open pages will learn of a change late: %r", error)

    def _next_batch(self) -> list[_Hint]:
        self._is_urgent.wait(_BATCH_SECONDS)
        with self._lock:
            self._is_urgent.clear()
            hints, self._waiting = self._waiting, []
            self._is_sending = bool(hints)
        return hints


async def _publish(hints: list[_Hint]) -> None:
    async with asyncio.timeout(_REDIS_SECONDS):
        await get_channel_layer().group_send(GROUP, {"type": "hints", "hints": hints})


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """The channel layer keeps a connection for each loop. `async_to_sync` would make a new one."""
    return asyncio.new_event_loop()


_outlet = _Outlet()


def _send(hint: _Hint) -> None:
    database = connections["default"]
    for _, callback, _ in database.run_on_commit:
        if isinstance(hints := getattr(callback, "__self__", None), _Hints):
            hints.extend([] if hint in hints else [hint])
            return
    database.on_commit(_Hints([hint]).release, robust=True)


@functools.cache
def _client() -> redis.Redis:
    return redis.Redis.from_url(
        settings.REDIS_URL,
        socket_timeout=_REDIS_SECONDS,
        socket_connect_timeout=_REDIS_SECONDS,
        retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
    )
