"""Runs each part on a new `interlock up` with default settings, and prints its figures as JSON."""

import argparse
import json
import os
import platform
import tempfile
from pathlib import Path

from benchmarks.speed import (
    busy_cancels,
    cancels,
    crowd,
    cycles,
    failover,
    growth,
    history,
    outside,
    profile,
    readers,
    sockets,
)
from benchmarks.speed.common import CONFIG
from tests.support.console import Console

_PARTS = {
    "cycles": cycles.measure,
    "sockets": sockets.measure,
    "cancels": cancels.measure,
    "busy_cancels": busy_cancels.measure,
    "crowd": crowd.measure,
    "history": history.measure,
    "storage": growth.storage,
    "steps": growth.steps,
    "pushed": readers.pushed,
    "unread": readers.unread,
    "failover": failover.measure,
    "gateway": outside.overhead,
    "outside_approvals": outside.approvals,
    "waiting_callers": outside.waiting_callers,
}
# Only when named. py-spy needs the right to trace other processes, and `history` has the searches.
_EXTRAS = {"profile": profile.measure, "searches": history.searches}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parts = _PARTS | _EXTRAS
    parser.add_argument("--only", action="append", choices=list(parts))
    machine = {"cores": os.cpu_count(), "python": platform.python_version()}
    print(json.dumps(machine | {"machine": platform.machine()}), flush=True)
    for name in parser.parse_args().only or _PARTS:
        with tempfile.TemporaryDirectory() as folder, Console(Path(folder), CONFIG) as console:
            print(json.dumps({name: parts[name](console, Path(folder))}), flush=True)


main()
