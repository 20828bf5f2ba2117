"""Lets a request wait for a decision, without a thread or a database connection."""

import asyncio
import functools
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from django.db import Error
from django.http import HttpRequest

from interlock.database import threads
from interlock.governance.reviews import review_list
from interlock.serving import hub

# One query looks at the reviews of all who wait, and a burst of new ones needs no more than this.
_BETWEEN_LOOKS_SECONDS = 0.1

_waiters: defaultdict[UUID, set[asyncio.Event]] = defaultdict(set)
_look_is_due = asyncio.Event()


@dataclass(frozen=True)
class Hold:
    review_id: UUID
    seconds: float


def hold(request: HttpRequest, review_id: UUID, seconds: float) -> None:
    """From a view: keep its answer back, and call the view again if the review closes in time."""
    vars(request)["hold"] = Hold(review_id, seconds)


def take_hold(request: HttpRequest) -> Hold | None:
    found: Hold | None = vars(request).pop("hold", None)
    return found


async def for_decision(review_id: UUID, seconds: float) -> bool:
    """Whether the review has closed within that time, by a decision or in any other way."""
    _watcher()
    closed = asyncio.Event()
    _waiters[review_id].add(closed)
    # It may have closed since the caller read it, and that hint has passed.
    _look_is_due.set()
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await closed.wait()
        return closed.is_set()
    finally:
        _waiters[review_id].discard(closed)
        if not _waiters[review_id]:
            del _waiters[review_id]


@functools.cache
def _watcher() -> asyncio.Task[None]:
    hub.join(_hear)
    return asyncio.create_task(_look_when_due())


def _hear(hint: hub.Hint) -> None:
    if hint["type"] == "review.closed":
        _wake(UUID(hint["review_id"]))
    elif hint["type"] == "anything" and _waiters:
        _look_is_due.set()


def _wake(review_id: UUID) -> None:
    for closed in _waiters.get(review_id, ()):
        closed.set()


async def _look_when_due() -> None:
    while True:
        await _look_is_due.wait()
        _look_is_due.clear()
        # After an outage, the hub's poll asks for another look.
        with suppress(Error):
            look = functools.partial(review_list.closed_among, list(_waiters))
            for review_id in await threads.run(look):
                _wake(review_id)
        await asyncio.sleep(_BETWEEN_LOOKS_SECONDS)
