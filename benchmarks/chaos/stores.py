"""Postgres and Redis for the chaos test: on a small disk, and behind proxies that can go silent.

Run as a program, it keeps both running in INTERLOCK_DATA_DIR.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from interlock.conf import variables
from interlock.local import parts, services
from interlock.system import linux
from tests.support.console import clean_environment
from tests.support.silence import SilentProxy
from tests.support.small_disk import SmallDisk


@dataclass
class Stores:
    keeper: psutil.Process
    disk: SmallDisk
    postgres: SilentProxy
    redis: SilentProxy
    # Not through the proxy.
    database_url: str


@contextmanager
def running(folder: Path) -> Iterator[Stores]:
    folder.mkdir(mode=0o700)
    root = Path(__file__).parents[2]
    environment = clean_environment(INTERLOCK_DATA_DIR=str(folder), PYTHONPATH=str(root))
    with SmallDisk(folder, "4g") as disk:
        command = [*disk.inside, sys.executable, "-m", __name__]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        ) as keeper:
            try:
                assert keeper.stdout
                url, redis_socket = keeper.stdout.readline().split()
                with (
                    SilentProxy.before_postgres(url) as postgres,
                    SilentProxy(redis_socket) as redis,
                ):
                    yield Stores(psutil.Process(keeper.pid), disk, postgres, redis, url)
            finally:
                keeper.terminate()


def _keep() -> None:
    linux.die_with(os.getppid(), signal.SIGTERM)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    lock = os.open(variables.make_data_dir() / "parts.lock", os.O_CREAT | os.O_RDWR)
    # These say so when they must fetch a program, and the output is for the addresses alone.
    with redirect_stdout(sys.stderr):
        postgres, redis = services.postgres(lock), services.redis(lock)
    try:
        for part, ready in (postgres, services.postgres_is_ready), (redis, services.redis_is_ready):
            part.start()
            part.wait_until(ready)
        print(variables.database_url(), variables.socket_dir() / "redis.sock", flush=True)
        while True:
            time.sleep(1)
            for part in postgres, redis:
                if part.exit_code is not None:
                    with suppress(OSError):
                        part.start()
    finally:
        parts.stop([postgres, redis], 4)


if __name__ == "__main__":
    _keep()
