"""Agents that run elsewhere: the gateway's overhead, an approval's way, and waiting callers."""

import asyncio
import functools
import itertools
import statistics
import sys
import time
import uuid
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from benchmarks.speed import cycles, doors
from benchmarks.speed.common import add_service
from tests.support.console import Console

# It takes a thread's name, and returns the moment at which its call got through.
Door = Callable[[str], Coroutine[Any, Any, float]]

_ROUNDS, _CALLERS, _AT_ONCE = 5, 1_000, 10
_MB = 1_000_000
_SERVER = Path(__file__).with_name("mcp_server.py")
_CONNECTIONS = """
    SELECT count(*), count(*) FILTER (WHERE state <> 'idle') FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
"""


async def _in_turns(ways: dict[str, cycles.Cycle]) -> dict[str, Any]:
    """Each way's milliseconds in each round, and its ratio to the first way."""
    found: dict[str, list[float]] = {name: [] for name in ways}
    for cycle in ways.values():
        await cycles.latency(cycle)
    for _ in range(_ROUNDS):
        for name, cycle in ways.items():
            found[name].append(round(await cycles.latency(cycle), 1))
    first = next(iter(found.values()))
    ratios = {
        name: round(statistics.median(a / b for a, b in zip(times, first, strict=True)), 2)
        for name, times in found.items()
    }
    return {"ms": found, "ratios": ratios}


async def _overhead(console: Console) -> dict[str, Any]:
    numbers = itertools.count()

    async def echo(client: Client) -> float:
        number, began = next(numbers), time.monotonic()
        result = await client.call_tool("echo", {"number": number})
        assert result.structured_content == {"result": str(number)}, result
        return time.monotonic() - began

    headers = {"Authorization": f"Bearer {console.tokens['caller']}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{console.url}/mcp/bench", http_client=http)) as through,
        Client(StdioServerParameters(command=sys.executable, args=[str(_SERVER)])) as direct,
    ):
        return await _in_turns({"direct": lambda: echo(direct), "gateway": lambda: echo(through)})


def overhead(console: Console, folder: Path) -> dict[str, Any]:
    add_service(console, "caller")
    return asyncio.run(_overhead(console))


async def _cards(console: Console, callers: list[asyncio.Task[Any]]) -> list[str]:
    """Waits until each caller has its card."""
    query = "SELECT id::text FROM interlock_review WHERE status = 'pending'"
    while len(cards := console.sql(query)) < len(callers):
        assert not any(caller.done() for caller in callers), [c for c in callers if c.done()]
        await asyncio.sleep(0.05)
    return [card for (card,) in cards]


async def _approved(console: Console, api: doors.Doors, door: Door) -> float:
    """The seconds from sending an approval to the door's moment."""
    hearing = asyncio.create_task(door(uuid.uuid4().hex))
    [card] = await _cards(console, [hearing])
    # So that the caller is waiting by then.
    await asyncio.sleep(0.1)
    sent = time.monotonic()
    await api.approve(card)
    return await hearing - sent


async def _approvals(console: Console) -> dict[str, Any]:
    async with doors.session() as http:
        api = doors.Doors(console, http)
        return await _in_turns(
            {
                "hosted": cycles.served(f"{console.url}/langgraph", console.tokens["ana"]),
                "call_api": functools.partial(_approved, console, api, api.call_api),
                "gateways_tool": functools.partial(_approved, console, api, api.gateways_tool),
                "gateway": functools.partial(_approved, console, api, api.gateway),
            }
        )


def approvals(console: Console, folder: Path) -> dict[str, Any]:
    add_service(console, "caller")
    return asyncio.run(_approvals(console))


def _cost(console: Console) -> dict[str, int]:
    web = console.part("web")
    [(connections, in_use)] = console.sql(_CONNECTIONS)
    return {
        "web_mb": round(web.memory_info().rss / _MB),
        "web_threads": web.num_threads(),
        "web_open_files": web.num_fds(),
        "postgres_connections": connections,
        "postgres_connections_in_use": in_use,
    }


async def _crowd(console: Console, name: str) -> dict[str, Any]:
    async with doors.session() as http:
        api = doors.Doors(console, http)
        door: Door = getattr(api, name)
        await _approved(console, api, door)
        before, callers = _cost(console), list[asyncio.Task[float]]()
        while len(callers) < _CALLERS:
            callers += [asyncio.create_task(door(uuid.uuid4().hex)) for _ in range(_AT_ONCE)]
            cards = await _cards(console, callers)
        await asyncio.sleep(2)
        waiting = _cost(console)
        for card in cards:
            await api.approve(card)
        await asyncio.gather(*callers)
    return {"before": before, "waiting": waiting, "more_mb": waiting["web_mb"] - before["web_mb"]}


def waiting_callers(console: Console, folder: Path) -> dict[str, Any]:
    add_service(console, "caller")
    at_call_api = asyncio.run(_crowd(console, "call_api"))
    # Memory that the first door has freed would hide what the second takes.
    console.down()
    console.up()
    return {"call_api": at_call_api, "gateway": asyncio.run(_crowd(console, "gateway"))}
