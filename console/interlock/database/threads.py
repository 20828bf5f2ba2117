"""Short database work for a web process's event loop."""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from django.db import connection

from interlock.database import lanes
from interlock.database.lanes import Lane
from interlock.system import right_of_way

Result = TypeVar("Result")

# More would only take turns at the interpreter's lock, while holding locks in Postgres.
ORDINARY = ThreadPoolExecutor(6, "database")
# For work that may wait for a worker, and must not hold up the rest meanwhile.
PATIENT = ThreadPoolExecutor(16, "patient")
# For work that keeps the interpreter busy for long. Each thread more makes all others wait longer.
HEAVY = ThreadPoolExecutor(2, "heavy")


async def run(
    function: Callable[[], Result],
    *,
    lane: Lane | None = None,
    threads: ThreadPoolExecutor = ORDINARY,
) -> Result:
    """In the lane's own threads if there is a lane.

    The connection goes back to the pool afterwards, so a long answer holds none.
    """

    def and_close() -> Result:
        if lane is None:
            right_of_way.OF_CANCELS.give_way()
        with lanes.within(lane):
            try:
                return function()
            finally:
                connection.close()

    chosen = _threads_of(lane) if lane else threads
    return await asyncio.get_running_loop().run_in_executor(chosen, and_close)


@functools.cache
def _threads_of(lane: Lane) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(lane.connections, lane.name)
