"""Tools that leave what they did in the folder `bench`, so no test takes the product's word."""

import asyncio
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from langchain.tools import ToolRuntime
from langchain_core.tools import ToolException, tool
from langgraph.types import interrupt

# Whatever resists being stopped still ends after this long.
LIFE = 90
SLEEPER = f"""
import os, signal, sys, time
if sys.argv[2] == "daemon":
    os.fork() and os._exit(0)
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(os.getpid(), file=open(sys.argv[1], "a"), flush=True)
time.sleep({LIFE})
"""


def mark(bench, line, name="done"):
    """Returns how many lines the file then has."""
    file = Path(bench, name)
    with file.open("a") as out:
        print(line, file=out)
    return len(file.read_text().splitlines())


def until_released(bench):
    mark(bench, os.getpid(), "pids")
    give_up = time.monotonic() + LIFE
    while not Path(bench, "release").exists() and time.monotonic() < give_up:
        time.sleep(0.01)


@tool
def transfer(bench: str, amount: int, memo: str = "", *, runtime: ToolRuntime) -> str:
    """Move money."""
    mark(bench, f"moved {amount}")
    return f"moved {amount}"


@tool
def hold(bench: str) -> str:
    """Have an effect, then block until the test says so."""
    mark(bench, "held")
    until_released(bench)
    return "released"


@tool
def stumble(bench: str, times: int) -> str:
    """Fail this many times, then work."""
    if mark(bench, "tried") <= times:
        raise RuntimeError("not <b>yet</b>")
    return "steady"


@tool
def decline(bench: str) -> str:
    """Fail, and tell the model so."""
    raise ToolException("card declined")


decline.handle_tool_error = True


@tool
def book(bench: str, city: str | None = None) -> str:
    """Ask for the city only if it is missing."""
    city = city or interrupt({"question": "Which city?"})
    mark(bench, f"booked {city}")
    return "booked"


@tool
async def await_forever(bench: str) -> str:
    """Wait without blocking."""
    mark(bench, os.getpid(), "pids")
    await asyncio.sleep(LIFE)
    return "woke"


@tool
def resist(bench: str, by: str) -> str:
    """Be hard to stop."""
    if by in ("gil", "swallowing"):
        ctypes.CDLL(None).signal(signal.SIGTERM, ctypes.c_void_p(signal.SIG_IGN))
    if by in ("child", "daemon"):
        subprocess.Popen([sys.executable, "-c", SLEEPER, f"{bench}/pids", by])
    mark(bench, os.getpid(), "pids")
    give_up = time.monotonic() + LIFE
    while time.monotonic() < give_up:
        with suppress(BaseException):
            if by == "gil":
                ctypes.PyDLL(None).sleep(LIFE)
            elif by != "cpu":
                time.sleep(0.05)
    return "gave up"


@tool
def litter(bench: str, what: str) -> str:
    """Return, leaving something running."""
    if what == "thread":
        threading.Thread(target=until_released, args=[bench]).start()
    else:
        subprocess.Popen([sys.executable, "-c", SLEEPER, f"{bench}/pids", what])
    while not Path(bench, "pids").exists():
        time.sleep(0.01)
    return "left"


@tool
def introspect(bench: str) -> str:
    """Say which process runs this, and which of Interlock's variables it has."""
    mark(bench, os.getpid(), "pids")
    return " ".join(sorted(name for name in os.environ if name.startswith("INTERLOCK_")))


@tool
def leave(bench: str) -> str:
    """End the interpreter."""
    sys.exit(3)


ALL = [transfer, hold, stumble, decline, book, await_forever, resist, litter, introspect, leave]
