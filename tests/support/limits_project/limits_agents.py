"""Agents whose tools return, take and print as much as they are told to."""

import os
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

from kit_model import Planned
from kit_tools import hold, mark, transfer, until_released
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import StateGraph

import interlock

MEGABYTE = 1024 * 1024


@tool
def fetch(bench: str, megabytes: int, waits: bool = False) -> str:
    """Return this much text."""
    mark(bench, "fetched")
    if waits:
        until_released(bench)
    return "x" * (megabytes * MEGABYTE)


@tool
def complain(bench: str, megabytes: int) -> str:
    """Raise an error with this much text."""
    raise ValueError("refused " * (megabytes * MEGABYTE // 8))


@tool
def swell(bench: str, megabytes: int, where: str) -> str:
    """Take this much memory, and keep it until the test says so."""
    mark(bench, "swelled")
    if where == "child":
        code = f"import time; kept = b'x' * {megabytes * MEGABYTE}; time.sleep(90)"
        subprocess.run([sys.executable, "-c", code], check=False)
        return "deflated"
    kept = b"x" * (megabytes * MEGABYTE)
    until_released(bench)
    return f"kept {len(kept) // MEGABYTE}"


@tool
def chatter(bench: str, megabytes: int, word: str) -> str:
    """Print this much, past Python's own streams."""
    for _ in range(megabytes * 1024):
        os.write(1, f"{word:1023}\n".encode())
    return "said"


greedy = create_agent(Planned(), [fetch, complain, swell, chatter, hold, transfer])


class Digest(TypedDict):
    bench: str
    megabytes: int
    size: int


@interlock.effect(kind="irreversible")
def download(bench: str, megabytes: int) -> str:
    mark(bench, "downloaded")
    return "x" * (megabytes * MEGABYTE)


def digest(state: Digest):
    size = len(download(state["bench"], state["megabytes"]))
    if Path(state["bench"], "crash").exists():
        os._exit(9)
    return {"size": size}


digesting = StateGraph(Digest).add_node(digest).set_entry_point("digest").compile()
