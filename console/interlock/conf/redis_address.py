"""What INTERLOCK_REDIS_URL says, read once for all three clients: redis-py, Celery and Channels."""

import os
from typing import Any

import redis
from redis.connection import parse_url

from interlock.conf import variables
from interlock.protocol.errors import SetupError


def options() -> dict[str, Any]:
    """For a redis-py connection pool. Over TLS, it checks the certificate and the host's name."""
    try:
        found: dict[str, Any] = parse_url(variables.redis_url())  # type: ignore[no-untyped-call]
        redis.ConnectionPool(**found).make_connection()
    except (TypeError, ValueError, redis.RedisError) as error:
        raise SetupError(
            f"INTERLOCK_REDIS_URL has an option that cannot be used: {str(error).rstrip('.')}. "
            "Check its name and value. Options that begin with ssl_ also need rediss://."
        ) from None
    for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if name in found and not os.access(found[name], os.R_OK):
            raise SetupError(
                f"INTERLOCK_REDIS_URL: cannot read {found[name]}, which is its {name}."
            )
    return found
