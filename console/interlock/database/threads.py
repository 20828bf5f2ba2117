"""Short database work for a web process's event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from django.db import connection

Result = TypeVar("Result")

# More would only take turns at the interpreter's lock, while holding locks in Postgres.
_threads = ThreadPoolExecutor(6, "database")
# For work that may wait for a worker, and must not hold up a decision meanwhile.
_patient_threads = ThreadPoolExecutor(16, "patient")


async def run(function: Callable[[], Result], *, may_wait: bool = False) -> Result:
    """The connection goes back to the pool afterwards, so a long answer holds none."""

    def and_close() -> Result:
        try:
            return function()
        finally:
            connection.close()

    threads = _patient_threads if may_wait else _threads
    return await asyncio.get_running_loop().run_in_executor(threads, and_close)
