"""One subscription for all of a web process's sockets and streams, with polling behind it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from channels.db import database_sync_to_async
from django.db import Error
from redis import RedisError

from interlock import live
from interlock.governance.reviews import sightings

logger = logging.getLogger(__name__)

Hint: TypeAlias = dict[str, Any]

# With Redis down, pages follow the audit trail at this pace instead.
_POLL_SECONDS = 2
# Even when nothing changes, sessions expire and workers come and go.
_POLLS_PER_REFRESH = 8
_ANYTHING: Hint = {"type": "anything"}

_listeners: set[Callable[[Hint], None]] = set()
_tasks: list[asyncio.Task[None]] = []
# A hint has come since the last poll.
_heard = asyncio.Event()


def join(listener: Callable[[Hint], None]) -> None:
    _listeners.add(listener)
    if not _tasks:
        _tasks.extend(map(asyncio.create_task, (_listen(), _poll())))


def leave(listener: Callable[[Hint], None]) -> None:
    _listeners.discard(listener)


def _tell(hint: Hint) -> None:
    for listener in list(_listeners):
        listener(hint)


async def _listen() -> None:
    while True:
        try:
            async for hints in live.subscription():
                for hint in hints:
                    _tell(hint)
                _heard.set()
        except (RedisError, OSError) as error:
            logger.info("Pages are polled until Redis is back: %r", error)
            await asyncio.sleep(_POLL_SECONDS)


async def _poll() -> None:
    seen, quiet = None, 0
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        quiet += 1
        if _heard.is_set() and quiet < _POLLS_PER_REFRESH:
            # Redis works. Pushing every page again would only hold up the next hint.
            _heard.clear()
            continue
        with suppress(Error):
            head = await database_sync_to_async(sightings.last_change)() if _listeners else seen
            if head != seen or quiet >= _POLLS_PER_REFRESH:
                seen, quiet = head, 0
                _tell(_ANYTHING)
