"""An agent that runs elsewhere. It pays each order of its door, and repeats until it has an answer.

It remembers only which orders it has finished, so after a kill it resumes all the others.
"""

import asyncio
import os
import sys
from pathlib import Path

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from benchmarks.chaos import ledger
from interlock.client import AlreadyExecuted, Client, Refused, scope

_FOLDER = Path(os.environ["CHAOS_FOLDER"])
_client = Client()


@_client.guard
async def charge(order: str, amount: int) -> str:
    await asyncio.to_thread(ledger.book, order, amount)
    return f"paid {order}"


async def _by_call_api(order: str) -> str:
    with scope(thread=order, call_id="payment"):
        try:
            return await charge(order, 100)
        except (AlreadyExecuted, Refused) as final:
            return str(final)


async def _by_gateway(order: str) -> str:
    token = os.environ["INTERLOCK_TOKEN"]
    headers = {"Authorization": f"Bearer {token}", "Interlock-Thread": order}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=40) as http,
        mcp.Client(streamable_http_client(f"{_client.url}/mcp/bank", http_client=http)) as bank,
    ):
        result = await bank.call_tool("wire", {"order": order, "amount": 100}, 40)
    said = " ".join(getattr(part, "text", "") for part in result.content)
    if result.is_error and not any(w in said for w in ("ALREADY_EXECUTED", "rejected", "release")):
        raise RuntimeError(said)
    return said


async def _pay(door: str, order: str, finished: Path) -> None:
    while not finished.exists():
        try:
            said = await (_by_gateway if door == "gateway" else _by_call_api)(order)
        except Exception as error:
            print(f"{finished.name} tries again after {error!r}"[:300], flush=True)
            await asyncio.sleep(1)
            continue
        if said.startswith("paid") and said.split()[1] != order:
            (_FOLDER / "damaged" / order).touch()
        finished.write_text(said)


async def _work(door: str, number: str) -> None:
    begun: set[str] = set()
    parent = os.getppid()
    async with asyncio.TaskGroup() as tasks:
        while os.getppid() == parent:
            for order in {file.name for file in (_FOLDER / "orders").glob(f"{door}-*")} - begun:
                begun.add(order)
                tasks.create_task(_pay(door, order, _FOLDER / "finished" / f"{order}.{number}"))
            await asyncio.sleep(0.2)
        sys.exit("The benchmark has gone.")


if __name__ == "__main__":
    asyncio.run(_work(*sys.argv[1:]))
