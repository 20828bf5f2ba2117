"""Runs a function in a child process, which takes all that it has started with it.

The warm parent must keep one thread and no connection, and a factory may open either.
"""

import multiprocessing
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import psutil

from interlock.system import linux

Result = TypeVar("Result")


def run(function: Callable[[], Result], seconds: float) -> Result | None:
    """None if the child died or took too long."""
    if not linux.AVAILABLE:
        # Executors are new interpreters there, and inherit nothing.
        return function()
    reader, writer = multiprocessing.Pipe(duplex=False)
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        try:
            linux.adopt_orphans()
            result = function()
            sys.stdout.flush()
            _kill_descendants(os.getpid())
            writer.send(result)
        finally:
            os._exit(0)
    writer.close()
    try:
        return reader.recv() if reader.poll(seconds) else None
    except EOFError:
        return None
    finally:
        reader.close()
        _kill_descendants(child)
        psutil.Process(child).kill()
        os.waitpid(child, 0)


def _kill_descendants(pid: int) -> None:
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            process.kill()
