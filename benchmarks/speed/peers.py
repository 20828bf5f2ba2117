"""Aegra, in an environment of its own, and a Postgres for it and the floor."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.speed.common import CONFIG
from benchmarks.speed.environments import AEGRA
from interlock.conf import variables
from interlock.local import parts, services
from tests.support.console import clean_environment, eventually, free_port


@contextmanager
def postgres(folder: Path) -> Iterator[str]:
    """Set up exactly as Interlock's own."""
    os.environ["INTERLOCK_DATA_DIR"] = str(folder)
    server = services.postgres(os.open(variables.make_data_dir() / "lock", os.O_CREAT | os.O_RDWR))
    server.start()
    try:
        server.wait_until(services.postgres_is_ready)
        yield variables.database_url()
    finally:
        parts.stop([server], 10)


@contextmanager
def aegra(folder: Path) -> Iterator[str]:
    """In its faster mode, without Redis. Call it inside `postgres`."""
    port = str(free_port())
    environment = clean_environment(
        DATABASE_URL="postgresql://interlock@/interlock",
        PGHOST=f"{variables.socket_dir()}/postgres",
        REDIS_BROKER_ENABLED="false",
        OTEL_SDK_DISABLED="true",
        LANGSMITH_TRACING="false",
        LOG_LEVEL="WARNING",
    )
    command = [str(AEGRA / "bin" / "aegra"), "serve", "--host", "127.0.0.1", "--port", port]
    with (folder / "aegra.log").open("w") as log:
        process = subprocess.Popen(
            [*command, "--config", str(CONFIG)], cwd=folder, env=environment, stdout=log, stderr=log
        )

    def is_up() -> bool:
        assert process.poll() is None, (folder / "aegra.log").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        return False

    try:
        eventually(is_up, 120)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in psutil.Process(process.pid).children(recursive=True):
                each.kill()
        process.kill()
        process.wait()
