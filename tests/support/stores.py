"""The private Postgres and Redis of the data folder in INTERLOCK_DATA_DIR, with no console."""

import os
from contextlib import contextmanager

import psycopg

from interlock.conf import variables
from interlock.local import parts, services


@contextmanager
def running():
    lock = os.open(variables.make_data_dir() / "parts.lock", os.O_CREAT | os.O_RDWR)
    postgres, redis = services.postgres(lock), services.redis(lock)
    # Tests kill processes, and never the machine, so nothing needs to reach the disk.
    with (variables.data_dir() / "postgres/data/postgresql.conf").open("a") as settings:
        settings.write("fsync = off\n")
    try:
        for part, ready in (postgres, services.postgres_is_ready), (redis, services.redis_is_ready):
            part.start()
            part.wait_until(ready)
        yield
    finally:
        parts.stop([postgres, redis], 10)


def new_database(name):
    """Returns its address."""
    with psycopg.connect(variables.private_database_url("postgres"), autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    return variables.private_database_url(name)
