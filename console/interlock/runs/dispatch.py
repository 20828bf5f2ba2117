"""Wakes workers. A queued row is the outbox, so a message that is lost here is sent again."""

import logging
from uuid import UUID

from celery import Celery
from django.db import connection, transaction
from kombu.exceptions import LimitExceeded, OperationalError
from redis import RedisError

from interlock.conf import redis_address
from interlock.database import prepared

TASK = "interlock.attempt"
CANCEL_CHANNEL = "interlock_cancel"

logger = logging.getLogger(__name__)

_address = redis_address.options()
app = Celery("interlock", set_as_current=False, fixups=[])
app.conf.update(
    # It reads the address itself. The host and the port are for Celery's log.
    broker_transport="interlock.runs.broker:Transport",
    broker_host=_address.get("path") or _address.get("host", "localhost"),
    broker_port=_address.get("port"),
    broker_connection_max_retries=None,
    # Redis need keep no copy until a message is acknowledged, since the sweep sends it again.
    broker_transport_options={
        "ack_emulation": False,
        "socket_connect_timeout": 1,
        "socket_timeout": 2,
        # A worker drops a connection on which its wait for a task is this much overdue.
        "health_check_interval": 5,
    },
    # Late acknowledgement starts a long task a second time. The lease does that job instead.
    task_acks_late=False,
    task_ignore_result=True,
    task_publish_retry=False,
    worker_disable_prefetch=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
)


def queue_of(agent: str) -> str:
    return f"interlock.{agent}"


def send(run_id: UUID, agent: str) -> None:
    def publish() -> None:
        try:
            with app.pool.acquire(block=True, timeout=1) as broker:
                # Left to itself, kombu keeps the caller waiting while it tries to reconnect.
                broker.ensure_connection(max_retries=0)
                app.send_task(TASK, [str(run_id)], queue=queue_of(agent), connection=broker)
        except (LimitExceeded, OperationalError, RedisError) as error:
            logger.info("Run %s stays queued until Redis is back: %s", run_id, error)

    if connection.in_atomic_block:
        transaction.on_commit(publish, robust=True)
    else:
        # `on_commit` would take a connection from the pool, only to find no transaction on it.
        publish()


def announce_cancel() -> None:
    """Through Postgres and at the commit, so that cancel works with Redis down."""
    prepared.later(f"NOTIFY {CANCEL_CHANNEL}")
