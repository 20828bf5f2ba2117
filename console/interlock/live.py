"""Hints to open pages, sent after the commit. A page that misses one catches up by polling."""

import functools
import logging
from uuid import UUID

import redis
from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction
from redis.backoff import NoBackoff
from redis.retry import Retry

GROUP = "pages"
# Nobody should wait long on Redis for something that is only a hint.
REDIS_SECONDS = 1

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


def _send(hint: dict[str, object]) -> None:
    # This is the layer's group_send, which would open a connection per call from sync code.
    def publish() -> None:
        try:
            channel = f"{settings.LIVE_PREFIX}__group__{GROUP}"
            _client().publish(channel, get_channel_layer().serialize(hint))
        except redis.RedisError as error:
            logger.info("Open pages will learn of a change late: %s", error)

    transaction.on_commit(publish, robust=True)


@functools.cache
def _client() -> redis.Redis:
    return redis.Redis.from_url(
        settings.REDIS_URL,
        socket_timeout=REDIS_SECONDS,
        socket_connect_timeout=REDIS_SECONDS,
        retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
    )
