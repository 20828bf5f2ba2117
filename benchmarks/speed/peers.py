"""Aegra, in an environment of its own, and a Postgres for it and the floor."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.speed.common import CONFIG
from interlock import config
from interlock.local import parts, services
from tests.support.console import clean_environment, eventually, free_port

_PACKAGES = ("aegra-api", "aegra-cli", "opentelemetry-instrumentation>=0.50b0", "langchain")
_HOME = Path(__file__).parents[2] / ".venv" / "aegra"


def install() -> Path:
    """Returns its folder of programs. The graph runs on the same library versions as ours."""
    programs = _HOME / "bin"
    if not (programs / "python").exists():
        conda = [sys.executable, "-m", "interlock.local.conda", "python=3.12", str(_HOME)]
        subprocess.run(conda, check=True, stdout=sys.stderr)
        subprocess.run([programs / "python", "-m", "ensurepip"], check=True, stdout=sys.stderr)
    if not (programs / "aegra").exists():
        pins = Path(__file__).with_name("aegra-constraints.txt")
        pip = [str(programs / "python"), "-m", "pip", "install", "--quiet", "-c", str(pins)]
        subprocess.run([*pip, *_PACKAGES], check=True, stdout=sys.stderr)
    return programs


@contextmanager
def postgres(folder: Path) -> Iterator[str]:
    """Set up exactly as Interlock's own."""
    os.environ["INTERLOCK_DATA_DIR"] = str(folder)
    server = services.postgres(os.open(config.make_data_dir() / "lock", os.O_CREAT | os.O_RDWR))
    server.start()
    try:
        server.wait_until(services.postgres_is_ready)
        yield config.database_url()
    finally:
        parts.stop([server], 10)


@contextmanager
def aegra(folder: Path, programs: Path) -> Iterator[str]:
    """In its faster mode, without Redis. Call it inside `postgres`."""
    port = str(free_port())
    environment = clean_environment(
        DATABASE_URL="postgresql://interlock@/interlock",
        PGHOST=f"{config.socket_dir()}/postgres",
        REDIS_BROKER_ENABLED="false",
        OTEL_SDK_DISABLED="true",
        LANGSMITH_TRACING="false",
        LOG_LEVEL="WARNING",
    )
    command = [str(programs / "aegra"), "serve", "--host", "127.0.0.1", "--port", port]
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
