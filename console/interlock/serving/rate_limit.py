"""The rate at which one token may call the APIs of one web process."""

import json
import re
import threading
import time

from django.conf import settings
from django.http import HttpRequest

from interlock.protocol.errors import TooMany

# What stops a run or lets one go on is never refused.
_EXEMPT = re.compile(r"/(cancels?|decisions?|stops|stops/release)$")
_BURST_SECONDS = 2
_MOST_CALLERS = 10_000

# For each caller, when its allowance will be whole again.
_whole_at: dict[int, float] = {}
_lock = threading.Lock()


def check(request: HttpRequest) -> None:
    if not (settings.RATE_LIMIT and request.path.startswith(("/api/", "/langgraph/"))):
        return
    headers = request.META
    caller = hash(headers.get("HTTP_AUTHORIZATION") or headers.get("HTTP_X_API_KEY"))
    now = time.monotonic()
    with _lock:
        if len(_whole_at) > _MOST_CALLERS:
            _whole_at.clear()
        whole_at = max(_whole_at.get(caller, 0), now) + 1 / settings.RATE_LIMIT
        if whole_at - now <= _BURST_SECONDS:
            _whole_at[caller] = whole_at
            return
    if not (request.method == "POST" and (_EXEMPT.search(request.path) or _is_resume(request))):
        raise TooMany(
            f"This token makes over {settings.RATE_LIMIT} requests a second. Slow down.", 1
        )


def _is_resume(request: HttpRequest) -> bool:
    if not request.path.startswith("/langgraph/threads/") or "/runs" not in request.path:
        return False
    try:
        match json.loads(request.body):
            case {"command": dict()} | {"config": {"configurable": {"__pregel_resuming": True}}}:
                return True
            case dict(body):
                return body.get("input") is None
    except (ValueError, RecursionError):
        pass
    return False
