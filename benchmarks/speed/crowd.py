"""Memory when idle, for each active run and for each waiting one; and 100 runs at once."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from benchmarks.speed.common import AGENT, by_part, said
from tests.support.console import Console, eventually

_RUNS, _WAITING = 100, 300
# A worker lets its spare executors go after 30 s.
_SETTLE_SECONDS = 35


def _megabytes(console: Console) -> float:
    total = 0
    for name, processes in by_part(console).items():
        for process in processes if name != "postgres" else ():
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 1e6


def _count(console: Console, where: str) -> int:
    return int(console.sql(f"SELECT count(*) FROM interlock_run WHERE {where}")[0][0])


def _burst(console: Console) -> dict[str, Any]:
    connections, running, done = [0], [0], threading.Event()

    def watch() -> None:
        with psycopg.connect(console.database_url, autocommit=True) as database:
            while not done.wait(0.1):
                [(open_now, running_now)] = database.execute(
                    "SELECT count(*),"
                    " (SELECT count(*) FROM interlock_attempt WHERE ended_at IS NULL)"
                    " FROM pg_stat_activity WHERE backend_type = 'client backend'"
                )
                connections.append(open_now)
                running.append(running_now)

    # The stop switch cannot hold runs back, so the worker is frozen until all are queued.
    worker = console.part("worker")
    worker.suspend()
    runs = [console.start(AGENT, said("think 2")) for _ in range(_RUNS)]
    watcher = threading.Thread(target=watch)
    watcher.start()
    began = time.monotonic()
    worker.resume()
    endings = [run.ending(120) for run in runs]
    seconds = time.monotonic() - began
    done.set()
    watcher.join()
    return {
        "succeeded": endings.count("succeeded"),
        "seconds": round(seconds, 1),
        "most_at_once": max(running),
        "most_connections": max(connections),
        "max_connections": int(console.sql("SHOW max_connections")[0][0]),
    }


def measure(console: Console, folder: Path) -> dict[str, Any]:
    console.start(AGENT, said("pay")).decide("approve")
    time.sleep(2)
    idle = _megabytes(console)
    flags = [folder / f"active-{number}" for number in range(_RUNS)]
    active = [console.start(AGENT, said(f"block {flag}")) for flag in flags]
    eventually(lambda: all(flag.exists() for flag in flags), 100)
    busy = _megabytes(console)
    connections = console.sql("SELECT count(*) FROM pg_stat_activity WHERE datname IS NOT NULL")
    for run in active:
        run.cancel()
    eventually(lambda: not _count(console, "status = 'cancelling'"))
    burst = _burst(console)
    time.sleep(_SETTLE_SECONDS)
    before = _megabytes(console)
    for _ in range(_WAITING):
        console.start(AGENT, said("pay"))
    eventually(lambda: _count(console, "status = 'waiting'") == _WAITING, 200)
    time.sleep(_SETTLE_SECONDS)
    return {
        "idle_mb": round(idle),
        "mb_per_active_run": round((busy - idle) / _RUNS, 1),
        "connections_with_100_active": connections[0][0],
        "mb_per_waiting_run": round((_megabytes(console) - before) / _WAITING, 3),
        "burst": burst,
    }
