"""The requests that keep people in control, and the lane of each kind.

A lane has threads and database connections that nothing else uses. Each kind has its own, so that
decisions which wait for Redis hold up no cancel, and cancels which wait for a lock hold up no stop.
"""

import asyncio
import json
import re
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from django.db import connection

from interlock.database import lanes
from interlock.database.lanes import Lane
from interlock.system import right_of_way

Result = TypeVar("Result")

STOP_SWITCH = Lane("stop-switch", connections=2)
CANCELS = Lane("cancels", connections=3)
DECISIONS = Lane("decisions", connections=4)
SIGN_IN = Lane("sign-in", connections=2)
READINESS = Lane("readiness", connections=1)

_ID = "[^/]+"
# Matched against "METHOD PATH".
_ROUTES = {
    STOP_SWITCH: ["GET /stop", "POST (/stop|/api/v1/stops)(/release)?"],
    CANCELS: [
        f"POST (/api/v1|/langgraph/threads/{_ID})?/runs/{_ID}/cancel",
        "(GET|POST) /runs/bulk",
        "POST /api/v1/cancels",
        # Agent Inbox's "Mark as resolved".
        f"POST /langgraph/threads/{_ID}/state",
    ],
    DECISIONS: [
        f"POST (/api/v1)?/reviews/{_ID}/decision",
        "(GET|POST) /reviews/bulk",
        "POST /api/v1/decisions",
        f"POST /api/v1/effects/{_ID}/settle",
    ],
    SIGN_IN: ["(GET|POST) /accounts/(login|oidc)/.*"],
    READINESS: ["(GET|HEAD) /readyz"],
}
_PATTERNS = {lane: re.compile("|".join(routes)) for lane, routes in _ROUTES.items()}
_RUNS_OF_A_THREAD = re.compile(f"POST /langgraph/threads/{_ID}/runs(/wait|/stream)?")

_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
_under_way: set[asyncio.Task[Any]] = set()


def lane_of(method: str, path: str) -> Lane | None:
    """A resume is not known by its address: see `is_resume`."""
    route = f"{method} {path}"
    return next((lane for lane, pattern in _PATTERNS.items() if pattern.fullmatch(route)), None)


def is_resume(method: str, path: str, read_body: Callable[[], bytes]) -> bool:
    """Whether a request to LangGraph's API answers what a run is waiting for."""
    if not _RUNS_OF_A_THREAD.fullmatch(f"{method} {path}"):
        return False
    try:
        match json.loads(read_body()):
            case {"command": dict()} | {"config": {"configurable": {"__pregel_resuming": True}}}:
                return True
            case dict(body):
                return body.get("input") is None
    except (ValueError, RecursionError):
        pass
    return False


def open_lanes() -> None:
    """Connects now. Once a lane is needed, Postgres may have no connection left to give."""
    for lane in STOP_SWITCH, CANCELS, DECISIONS:
        with lanes.within(lane):
            connection.pool.open()  # type: ignore[attr-defined]


@contextmanager
def ahead_of_others(lane: Lane | None) -> Iterator[None]:
    """A cancel has the right of way until its answer has ended, which may wait for the stop."""
    request = object()
    if lane in (STOP_SWITCH, CANCELS):
        right_of_way.OF_CANCELS.take(request)
    try:
        yield
    finally:
        right_of_way.OF_CANCELS.release(request)


async def in_turn(
    lane: Lane | None, method: str, path: str, serve: Callable[[], Coroutine[Any, Any, Result]]
) -> Result:
    """Serves one request to an address at a time, so that its retries cannot fill the lane."""
    if lane not in (STOP_SWITCH, CANCELS, DECISIONS):
        return await serve()

    async def when_free() -> Result:
        async with _turns.setdefault(f"{method} {path}", asyncio.Lock()):
            return await serve()

    # Daphne cancels a request whose client has left. Its thread goes on, so it keeps the turn.
    task = asyncio.create_task(when_free())
    _under_way.add(task)
    task.add_done_callback(_under_way.discard)
    return await asyncio.shield(task)
