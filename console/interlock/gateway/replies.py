"""Wakes the requests that wait for a worker, and vouches that their callers are still there.

One thread and one connection serve them all. They are started by the gateway's first request.
"""

import asyncio
import functools
import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn
from uuid import UUID

import psycopg

from interlock.conf import variables
from interlock.database import connections, failures
from interlock.governance.gateway import requests

logger = logging.getLogger(__name__)

# A notice wakes a request at once. This is for one that was missed, and for a worker that is lost.
_LOOK_SECONDS = 1
_RENEW = """
    UPDATE interlock_gatewayrequest SET wanted_until = now() + %s, expires_at = now() + %s
    WHERE id IN (
        SELECT id FROM interlock_gatewayrequest WHERE id = ANY(%s) AND wanted_until IS NOT NULL
        FOR UPDATE SKIP LOCKED
    )
"""
_WITH_A_WORKER = """
    SELECT id FROM interlock_gatewayrequest
    WHERE id = ANY(%s) AND reply IS NULL AND held_until > now()
"""

_expected: dict[UUID, asyncio.Event] = {}


@contextmanager
def expected(request_id: UUID) -> Iterator[asyncio.Event]:
    """The event is set whenever the request's row is worth a look."""
    _start()
    _expected[request_id] = asyncio.Event()
    try:
        yield _expected[request_id]
    finally:
        del _expected[request_id]


@functools.cache
def _start() -> None:
    loop = asyncio.get_running_loop()
    threading.Thread(target=_listen_forever, args=[loop], name="gateway", daemon=True).start()


def _listen_forever(loop: asyncio.AbstractEventLoop) -> NoReturn:
    while True:
        try:
            _listen(loop)
        except psycopg.Error as error:
            logger.warning("The gateway is waiting for Postgres: %s", failures.summary(error))
        loop.call_soon_threadsafe(_wake, _expected.copy())
        time.sleep(_LOOK_SECONDS)


def _listen(loop: asyncio.AbstractEventLoop) -> NoReturn:
    with connections.connect(variables.database_url()) as listener:
        listener.execute(f"LISTEN {requests.TO_WEB}")
        while True:
            if waiting := list(_expected.copy()):
                listener.execute(_RENEW, [requests.WANTED_FOR, requests.KEPT_FOR, waiting])
                in_hand = {id for (id,) in listener.execute(_WITH_A_WORKER, [waiting])}
                loop.call_soon_threadsafe(_wake, set(waiting) - in_hand)
            due_at = time.monotonic() + _LOOK_SECONDS
            while (left := due_at - time.monotonic()) > 0:
                heard = listener.notifies(timeout=left, stop_after=1)
                loop.call_soon_threadsafe(_wake, [UUID(notice.payload) for notice in heard])


def _wake(request_ids: Iterable[UUID]) -> None:
    for request_id in request_ids:
        if has_news := _expected.get(request_id):
            has_news.set()
