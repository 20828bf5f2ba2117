"""`make chaos`. The seed fixes decisions, tool faults and the order of kills, but not timing."""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
import time
from collections import Counter
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.chaos import faults, stores
from benchmarks.chaos.callers import Callers
from benchmarks.chaos.killer import Killer
from benchmarks.chaos.people import CONFIG, People
from tests.support.console import Console

# With the killing over, a run that has not ended after this long is stuck.
_CALM_SECONDS = 90
_LIBRARIES = ("langgraph", "langchain", "langgraph-checkpoint-postgres", "celery", "django")
# Without the name of the table's file, so that a full disk is one error.
_ERRORS = """
    SELECT regexp_replace(error, ' "base/[^"]+"', ''), count(*) FROM interlock_run
    WHERE error > '' GROUP BY 1
"""


def _measure(
    console: Console, killer: Killer, seed: int, approvals: int, minutes: int
) -> dict[str, Any]:
    people = People(console, killer.callers, seed)
    began = time.monotonic()
    killer.start()
    try:
        while len(people.approved) < approvals and time.monotonic() < began + minutes * 60:
            people.work(approvals)
            time.sleep(0.2)
        killer.calm.set()
        killer.join()
        assert killer.has_finished
        give_up = time.monotonic() + _CALM_SECONDS
        while people.work(0) and time.monotonic() < give_up:
            killer.revive()
            time.sleep(0.2)
    finally:
        killer.calm.set()
        killer.callers.stop()
        killer.second.terminate()
        killer.second.wait()
    console.wait_until_ready()
    settled = Counter(t for t in people.confirmed.values() if "happen" in t)
    found = faults.find(console, people)
    return {
        "approvals": len(people.approved),
        "payments": len(people.ledger()),
        "payments, by way in": Counter(
            order.partition("-")[0].replace("order", "hosted") for order, _ in people.ledger()
        ),
        "unknown outcomes settled": settled,
        "large results": len(list((console.folder / "large").iterdir())),
        "kills": killer.kills,
        "runs": dict(console.sql("SELECT status, count(*) FROM interlock_run GROUP BY 1")),
        "succeeded, by form": dict(
            console.sql(
                "SELECT agent, count(*) FROM interlock_run WHERE status = 'succeeded' GROUP BY 1"
            )
        ),
        "errors": dict(console.sql(_ERRORS)),
        "seconds": round(time.monotonic() - began),
        "faults": {fault: len(orders) for fault, orders in found.items()},
        "examples": {
            f"{fault}: {order}": faults.history(console, order)
            for fault, orders in found.items()
            for order in orders[:3]
        },
    }


def _console(folder: Path, kept: stores.Stores, seed: int) -> Console:
    console = Console(
        folder,
        CONFIG,
        CHAOS_FOLDER=str(folder),
        CHAOS_SEED=str(seed),
        PYTHONPATH=str(Path(__file__).parents[2]),
        INTERLOCK_DATABASE_URL=kept.postgres.url,
        INTERLOCK_REDIS_URL=f"redis://127.0.0.1:{kept.redis.port}",
    )
    console.database_url = kept.database_url
    return console


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--approvals", type=int, default=500)
    parser.add_argument("--minutes", type=int, help="give up after this long")
    parser.add_argument("--log", type=Path, help="keep the console's log in this file")
    options = parser.parse_args()
    minutes = options.minutes or max(20, options.approvals // 25)
    revision = subprocess.getoutput("git describe --always --dirty")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for marks in "tried", "large", "damaged", "orders", "finished":
            (folder / marks).mkdir()
        (folder / "ledger").touch()
        if options.log:
            options.log.write_text("")
            (folder / "log").symlink_to(options.log.resolve())
        with (
            stores.running(folder / "stores") as kept,
            _console(folder, kept, options.seed) as console,
        ):
            killer = Killer(console, kept, Callers(console), options.seed)
            result = _measure(console, killer, options.seed, options.approvals, minutes)
            versions = {library: metadata.version(library) for library in _LIBRARIES}
            versions["python"] = platform.python_version()
            versions["postgres"] = console.sql("SHOW server_version")[0][0]
    print(
        json.dumps(
            {"seed": options.seed, "revision": revision, "versions": versions} | result, indent=2
        )
    )
    return int(any(result["faults"].values()) or result["approvals"] < options.approvals)


if __name__ == "__main__":
    sys.exit(main())
