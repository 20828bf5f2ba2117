"""Real drivers reach the real Postgres and Redis through a relay that breaks."""

import asyncio
import select
import socket
import threading
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import asyncpg
import psycopg
import pytest
import redis
import sqlalchemy
from django.db import connection
from django.db.backends.postgresql.base import DatabaseWrapper
from redis.backoff import NoBackoff
from redis.retry import Retry

from interlock.conf import variables
from interlock.protocol.error_classes import Evidence, evidence

pytestmark = pytest.mark.usefixtures("db")
FAILED, IN_DOUBT, _ = Evidence


@contextmanager
def relay(path):
    """Yields a port. A request with CUT in it is passed on, and then the port is dead for good."""

    def serve():
        with suppress(OSError), listener.accept()[0] as near, socket.socket(socket.AF_UNIX) as far:
            far.connect(path)
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                (far if source is near else near).sendall(data)
                if b"CUT" in data:
                    listener.close()
                    return

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


@pytest.fixture
def closed():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def login(port):
    info = connection.connection.info
    return {"host": "127.0.0.1", "port": port, "user": info.user, "password": info.password}


def with_psycopg(port, statement):
    with psycopg.connect(**login(port), dbname="postgres") as database:
        database.execute(statement)


def with_asyncpg(port, statement):
    async def execute():
        database = await asyncpg.connect(**given, database="postgres", ssl=False)
        try:
            await database.execute(statement)
        finally:
            database.terminate()

    given = login(port)
    asyncio.run(execute())


def with_sqlalchemy(port, statement):
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg:///postgres", connect_args=login(port), poolclass=sqlalchemy.NullPool
    )
    with engine.begin() as database:
        database.exec_driver_sql(statement)


def with_django(port, statement):
    given = {name.upper(): value for name, value in login(port).items()}
    settings = connection.settings_dict | given | {"NAME": "postgres", "OPTIONS": {}}
    with closing(DatabaseWrapper(settings, "other")) as database, database.cursor() as cursor:
        cursor.execute(statement)


def judged(call, *args):
    with pytest.raises(Exception, match=r"|") as raised:
        call(*args)
    return evidence(raised.value)


DRIVERS = [with_psycopg, with_asyncpg, with_sqlalchemy, with_django]
STATEMENTS = {
    "SELECT 'CUT'": IN_DOUBT,
    "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(30)": IN_DOUBT,
    "CREATE TEMP TABLE t (n int UNIQUE); INSERT INTO t VALUES (1), (1)": FAILED,
    "DO $$ BEGIN RAISE 'overdrawn'; END $$": FAILED,
    "SELEKT": FAILED,
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_only_a_database_connection_that_is_lost_in_use_is_in_doubt(driver, closed):
    connection.ensure_connection()
    info, found = connection.connection.info, {}
    for statement in STATEMENTS:
        with relay(f"{info.host}/.s.PGSQL.{info.port}") as port:
            found[statement] = judged(driver, port, statement)
    assert found == STATEMENTS
    assert judged(driver, closed, "SELECT 1") == FAILED


def with_redis(port, retries, *command):
    password = urlsplit(variables.redis_url()).password
    retry = Retry(NoBackoff(), retries)
    with redis.Redis("127.0.0.1", port, password=password, retry=retry) as client:
        client.execute_command(*command)


@pytest.mark.parametrize("retries", [0, 2])
def test_redis_is_in_doubt_even_when_its_own_retry_could_not_connect(retries, closed):
    path = urlsplit(variables.redis_url()).path
    with relay(path) as port:
        assert judged(with_redis, port, retries, "ECHO", "CUT") == IN_DOUBT
    with relay(path) as port:
        assert judged(with_redis, port, retries, "INCRBY", "n", "many") == FAILED
    assert judged(with_redis, closed, retries, "PING") == FAILED
