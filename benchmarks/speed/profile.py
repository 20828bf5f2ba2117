"""Where each part's Python time goes during cycles, from py-spy's samples."""

import asyncio
import re
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from benchmarks.speed import cycles
from benchmarks.speed.common import by_part
from tests.support.console import Console

_SPY = [
    *(str(Path(sys.executable).with_name("py-spy")), "record", "--gil", "--nonblocking"),
    *("--subprocesses", "--format=raw", "--full-filenames", "--nolineno", "--rate=50"),
]
_LIBRARY = re.compile(r"/(?:site-packages|console)/(\w+)")
_CYCLES, _SHOWN = 1500, 8


async def _sample(console: Console, files: dict[str, Path]) -> None:
    cycle = cycles.served(f"{console.url}/langgraph", console.tokens["ana"])
    await cycles.rate(cycle)
    parts = by_part(console)
    spies = [
        subprocess.Popen([*_SPY, f"--pid={parts[name][0].pid}", f"--output={file}"], stdout=2)
        for name, file in files.items()
    ]
    try:
        await cycles.rate(cycle, _CYCLES)
    finally:
        for spy in spies:
            spy.send_signal(signal.SIGINT)
        if {spy.wait(60) for spy in spies} != {0}:
            raise SystemExit("py-spy failed. It needs the right to trace other processes.")


def _shares(samples: Counter[str]) -> dict[str, float]:
    return {name: round(100 * n / samples.total(), 1) for name, n in samples.most_common(_SHOWN)}


def measure(console: Console, folder: Path) -> dict[str, Any]:
    files = {name: folder / f"{name}.stacks" for name in ("web", "worker")}
    asyncio.run(_sample(console, files))
    libraries: dict[str, Counter[str]] = defaultdict(Counter)
    functions: dict[str, Counter[str]] = defaultdict(Counter)
    for name, file in files.items():
        for line in file.read_text(errors="replace").splitlines():
            stack, _, count = line.rpartition(" ")
            frames = [frame for frame in stack.split(";") if not frame.startswith("process ")]
            # A sample is taken while its process runs, so now and then one is garbled.
            if not (frames and count.isdecimal()):
                continue
            part = "executors" if stack.count(";process ") else name
            # Time in the standard library counts for the library that called it.
            libraries[part][["python", *_LIBRARY.findall(";".join(frames))][-1]] += int(count)
            functions[part][re.sub(r"\(.*/([^/]+/[^/]+)\)", r"(\1)", frames[-1])] += int(count)
    return {
        part: {
            "samples": found.total(),
            "percent_by_library": _shares(found),
            "percent_by_function": _shares(functions[part]),
        }
        for part, found in libraries.items()
    }
