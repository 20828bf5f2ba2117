"""The rate at which one token may call the APIs of one web process."""

import threading
import time

from django.conf import settings
from django.http import HttpRequest

from interlock.protocol.errors import TooMany
from interlock.serving import control, tokens

_BURST_SECONDS = 2
_MOST_CALLERS = 10_000

# For each caller, when its allowance will be whole again.
_whole_at: dict[int, float] = {}
_lock = threading.Lock()


def check(request: HttpRequest) -> None:
    if not (settings.RATE_LIMIT and request.path.startswith(("/api/", "/langgraph/", "/mcp/"))):
        return
    # This comes before any look at the database, so each token that is offered pays.
    if _take_from_allowances({hash(secret) for secret in tokens.offered(request) or [""]}):
        return
    method, path = request.method or "", request.path
    # What stops a run or lets one go on is never refused.
    if not (control.lane_of(method, path) or control.is_resume(method, path, lambda: request.body)):
        raise TooMany(
            f"This token makes over {settings.RATE_LIMIT} requests a second. Slow down.", 1
        )


def _take_from_allowances(callers: set[int]) -> bool:
    """From all of them, or from none if one is used up."""
    now = time.monotonic()
    with _lock:
        if len(_whole_at) > _MOST_CALLERS:
            _whole_at.clear()
        cost = 1 / settings.RATE_LIMIT
        whole_at = {caller: max(_whole_at.get(caller, 0), now) + cost for caller in callers}
        if max(whole_at.values()) - now > _BURST_SECONDS:
            return False
        _whole_at.update(whole_at)
        return True
