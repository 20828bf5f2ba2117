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
            samples = []
            for number in range(count):
                flag = folder / f"{how}-{number}"
                made = sdk.runs.create(None, AGENT, input=said(f"{how} {flag}"))
                eventually(flag.exists)
                sent = time.monotonic()
                sdk.runs.cancel(made["thread_id"], made["run_id"], wait=True)
                samples.append(time.monotonic() - sent)
                assert Run(console, made["run_id"], None)["stop_confirmed"]
            found[f"{how}_p95_ms"] = round(1000 * p95(samples))
    return found
