"""Short database work for a web process's event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from django.db import connection

Result = TypeVar("Result")

# More would only take turns at the interpreter's lock, while holding locks in Postgres.
_threads = ThreadPoolExecutor(6, "database")


async def run(function: Callable[[], Result]) -> Result:
    """The connection goes back to the pool afterwards, so a long answer holds none."""

    def and_close() -> Result:
        try:
            return function()
        finally:
            connection.close()

    return await asyncio.get_running_loop().run_in_executor(_threads, and_close)
