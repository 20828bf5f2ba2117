"""Hints to open pages, sent after the commit. A page that misses one catches up by polling."""

import functools
import logging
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


class _Hints(list[dict[str, object]]):
    """Those of one transaction, which go out as one message."""

    # A Redis that hangs would otherwise hold up every commit, and the cancels behind it.
    shunned_until = 0.0

    def publish(self) -> None:
        if time.monotonic() < _Hints.shunned_until:
            return
        # This is the layer's group_send, which would open a connection per call from sync code.
        message = get_channel_layer().serialize({"type": "hints", "hints": list(self)})
        try:
            _client().publish(f"{settings.LIVE_PREFIX}__group__{GROUP}", message)
        except redis.RedisError as error:
            if isinstance(error, redis.TimeoutError):
                _Hints.shunned_until = time.monotonic() + _SHUN_SECONDS
            logger.info("Open pages will learn of a change late: %s", error)


def _send(hint: dict[str, object]) -> None:
    database = connections["default"]
    for _, callback, _ in database.run_on_commit:
        if isinstance(hints := getattr(callback, "__self__", None), _Hints):
            hints.extend([] if hint in hints else [hint])
            return
    database.on_commit(_Hints([hint]).publish, robust=True)


@functools.cache
def _client() -> redis.Redis:
    return redis.Redis.from_url(
        settings.REDIS_URL,
        socket_timeout=REDIS_SECONDS,
        socket_connect_timeout=REDIS_SECONDS,
        retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
    )
