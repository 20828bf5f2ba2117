"""Notices that a client has left before its answer."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

Result = TypeVar("Result")


async def unless_client_leaves(job: Awaitable[Result], receive: Any) -> Result | None:
    """None if the client has left, and the job is then cancelled. The body must have been read."""
    # The only message that can follow a body is the client's leaving.
    working, leaving = asyncio.ensure_future(job), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        leaving.cancel()
        await asyncio.wait([working, leaving])
    result = None if working.cancelled() else working.result()
    return result if leaving.cancelled() else None
