"""Quick looks at what a command needs, each with a message that names the fix."""

import errno
import socket

import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from interlock.conf import variables
from interlock.protocol.errors import SetupError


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
    try:
        psycopg.connect(variables.database_url(), connect_timeout=variables.CONNECT_SECONDS).close()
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


def redis_answers() -> None:
    seconds = variables.CONNECT_SECONDS
    try:
        with redis.Redis.from_url(
            variables.redis_url(),
            socket_connect_timeout=seconds,
            socket_timeout=seconds,
            retry=Retry(NoBackoff(), 0),
        ) as client:
            client.ping()
    except redis.RedisError as error:
        raise SetupError(
            f"Cannot reach Redis: {str(error).rstrip('.')}. Check that it is running, and check "
            "INTERLOCK_REDIS_URL."
        ) from None
