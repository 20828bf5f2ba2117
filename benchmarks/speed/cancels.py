"""From sending a cancel until the client is told that every process has stopped."""

import time
from pathlib import Path
from typing import Any

from benchmarks.speed.common import AGENT, p95, said
from tests.support.console import Console, Run, eventually, sdk_of


def measure(console: Console, folder: Path) -> dict[str, Any]:
    found = {}
    with sdk_of(console, "ana") as sdk:
        for how, count in ("block", 40), ("resist", 20):
            flags = [folder / f"{how}-{number}" for number in range(count)]
            samples = [timed_cancel(console, sdk, how, flag) for flag in flags]
            found[f"{how}_p95_ms"] = round(1000 * p95(samples))
    return found


def timed_cancel(console: Console, sdk: Any, how: str, flag: Path) -> float:
    """Of a run whose tool has begun, in seconds."""
    made = sdk.runs.create(None, AGENT, input=said(f"{how} {flag}"))
    eventually(flag.exists, 120)
    sent = time.monotonic()
    sdk.runs.cancel(made["thread_id"], made["run_id"], wait=True)
    seconds = time.monotonic() - sent
    assert Run(console, made["run_id"], None)["stop_confirmed"]
    return seconds
