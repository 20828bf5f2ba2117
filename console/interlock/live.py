"""Hints to open pages, sent after the commit. A page that misses one catches up by polling."""

import functools
import logging
import threading
import time
from uuid import UUID

import redis
from channels.layers import get_channel_layer
from django.conf import settings
from django.db import connections
from redis.backoff import NoBackoff
from redis.retry import Retry

GROUP = "pages"
# Nobody should wait long on Redis for something that is only a hint.
REDIS_SECONDS = 1
_SHUN_SECONDS = 5
_BATCH_SECONDS = 0.1

_Hint = dict[str, object]

logger = logging.getLogger(__name__)


def run_changed(run_id: UUID, *, inbox: bool = False) -> None:
    _send({"type": "run.changed", "run_id": str(run_id), "inbox": inbox})


def leg_changed(run_id: UUID) -> None:
    _send({"type": "leg.changed", "run_id": str(run_id)})


def person_changed(person_id: int) -> None:
    _send({"type": "person.changed", "person_id": person_id})


def everything_changed() -> None:
    _send({"type": "anything"})


def redis_answers() -> bool:
    try:
        return bool(_client().ping())
    except redis.RedisError:
        return False


class _Hints(list[_Hint]):
    """Those of one transaction."""

    def release(self) -> None:
        _outlet.add(self)


class _Outlet:
    """A process's hints. Each message wakes every web process, so progress goes out in batches."""

    def __init__(self) -> None:
        self._waiting: list[_Hint] = []
        self._is_due = False
        self._lock = threading.Lock()
        # A Redis that hangs would otherwise hold up every commit, and the cancels behind it.
        self._shunned_until = 0.0

    def add(self, hints: list[_Hint]) -> None:
        with self._lock:
            self._waiting += [hint for hint in hints if hint not in self._waiting]
            if all(hint["type"] == "run.changed" for hint in hints):
                if not self._is_due:
                    threading.Timer(_BATCH_SECONDS, self._publish_due).start()
                    self._is_due = True
                return
        self._publish()

    def _publish_due(self) -> None:
        with self._lock:
            self._is_due = False
        self._publish()

    def _publish(self) -> None:
        with self._lock:
            hints, self._waiting = self._waiting, []
        if not hints or time.monotonic() < self._shunned_until:
            return
        # This is the layer's group_send, which would open a connection per call from sync code.
        message = get_channel_layer().serialize({"type": "hints", "hints": hints})
        try:
            _client().publish(f"{settings.LIVE_PREFIX}__group__{GROUP}", message)
        except redis.RedisError as error:
            if isinstance(error, redis.TimeoutError):
                self._shunned_until = time.monotonic() + _SHUN_SECONDS
            logger.info("Open pages will learn of a change late: %s", error)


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
        socket_timeout=REDIS_SECONDS,
        socket_connect_timeout=REDIS_SECONDS,
        retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
    )
