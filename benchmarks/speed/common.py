import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from tests.support.console import Console

CONFIG = Path(__file__).with_name("langgraph.json")
AGENT = "payer"


def said(text: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}]}


def p95(samples: Sequence[float]) -> float:
    return sorted(samples)[math.ceil(0.95 * len(samples)) - 1]


def by_part(console: Console) -> dict[str, list[psutil.Process]]:
    """Every process of `up`, by the part that it belongs to."""
    assert console.process
    root = psutil.Process(console.process.pid)
    found = {"up": [root]}
    for child in root.children():
        name = child.cmdline()[3] if "interlock" in child.cmdline()[2:3] else child.name()
        found[name] = [child]
        below = "executors" if name == "worker" else name
        found.setdefault(below, []).extend(child.children(recursive=True))
    return found


def add_service(console: Console, name: str) -> None:
    console.command("service", "add", name).check_returncode()
    console.tokens[name] = console.command("token", "create", name).stdout.strip()
