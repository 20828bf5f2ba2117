"""Quick looks at what a command needs, each with a message that names the fix."""

import errno
import re
import socket

import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from interlock.conf import redis_address, variables
from interlock.database.connections import Brief
from interlock.protocol.errors import SetupError

# The oldest that the tests run. Before 6, Redis had neither TLS nor redis-py's protocol.
_OLDEST_REDIS = (6, 2)


class RedisUnreachable(SetupError):
    """It may come back, so this need not keep a process from starting."""


def port_is_free(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {port} on {host} is already in use. "
                "Stop what uses it, or choose another with --port."
            ) from None
        raise SetupError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port."
        ) from None


def database_answers() -> None:
    variables.database_options()
    variables.statement_seconds()
    try:
        shares_sessions = _shares_sessions(variables.database_url())
    except psycopg.Error as error:
        if not variables.text("DATABASE_URL"):
            raise SetupError(
                f"No database is running for the data folder {variables.data_dir()}. Start "
                "`interlock up`, set INTERLOCK_DATA_DIR to its folder, or set "
                "INTERLOCK_DATABASE_URL."
            ) from None
        cause = str(error).partition("\n")[0]
        raise SetupError(
            f"Cannot reach the database: {cause}. Check that it is running, and check "
            "INTERLOCK_DATABASE_URL."
        ) from None
    if shares_sessions:
        raise SetupError(
            "INTERLOCK_DATABASE_URL leads to a pooler in transaction or statement mode. Interlock "
            "needs session mode, since workers listen and statements are prepared. In PgBouncer, "
            "set pool_mode = session."
        )


def _shares_sessions(url: str) -> bool:
    """Whether two open connections meet in one session of Postgres, or one moves to another."""
    with (
        Brief.connect(url, autocommit=True, prepare_threshold=None) as first,
        Brief.connect(url, autocommit=True, prepare_threshold=None) as second,
    ):
        turns = [each.execute("SELECT pg_backend_pid()").fetchone() for each in (first, second) * 3]
    return turns[0] == turns[1] or turns != turns[:2] * 3


def redis_answers() -> None:
    seconds = variables.CONNECT_SECONDS
    options = redis_address.options()
    # In the old protocol, which a Redis that is too old still speaks.
    options.update(protocol=2, retry=Retry(NoBackoff(), 0))
    options.update(socket_connect_timeout=seconds, socket_timeout=seconds)
    try:
        with redis.Redis.from_pool(redis.ConnectionPool(**options)) as client:
            client.ping()
            version = _redis_version(client)
    except redis.RedisError as error:
        advice = "Check that it is running, and check INTERLOCK_REDIS_URL."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            advice = (
                "Its certificate must name the host in INTERLOCK_REDIS_URL. For a private "
                "authority, add ?ssl_ca_certs=/path/to/ca.pem to that address."
            )
        raise RedisUnreachable(f"Cannot reach Redis: {str(error).rstrip('.')}. {advice}") from None
    if version and tuple(map(int, re.findall(r"\d+", version))) < _OLDEST_REDIS:
        oldest = ".".join(map(str, _OLDEST_REDIS))
        raise SetupError(f"Redis is version {version}. Use Redis {oldest} or later, or Valkey.")


def _redis_version(client: redis.Redis) -> str:
    """Empty where this user of Redis may not ask."""
    try:
        return str(client.info("server").get("redis_version", ""))
    except redis.ResponseError:
        return ""
