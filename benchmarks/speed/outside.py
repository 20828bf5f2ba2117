"""The call API: how soon a waiting caller hears of its approval, and what waiting callers cost."""

import asyncio
import statistics
import time
import uuid
from collections import Counter
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.speed import cycles
from benchmarks.speed.common import service_token
from tests.support.console import Console

_ROUNDS, _CALLERS, _AT_ONCE = 5, 1_000, 10
_MB = 1_000_000
_PENDING = "SELECT id FROM interlock_review WHERE status = 'pending'"
_CONNECTIONS = """
    SELECT count(*), count(*) FILTER (WHERE state <> 'idle') FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
"""


class _Api:
    def __init__(self, console: Console, session: aiohttp.ClientSession) -> None:
        self._console, self._session = console, session

    async def _post(self, who: str, path: str, body: Any) -> Any:
        url, headers = (
            f"{self._console.url}/api/v1/{path}",
            {"x-api-key": self._console.tokens[who]},
        )
        async with self._session.post(url, json=body, headers=headers) as answer:
            assert answer.ok, await answer.text()
            return await answer.json()

    async def ask(self, thread: str, wait: float = 0) -> Any:
        call = {"tool": "pay", "args": {"amount": 5}, "thread": thread, "call_id": "one"}
        return await self._post("caller", "calls", call | {"wait": wait})

    async def wait_for_verdict(self, thread: str) -> Any:
        while (answer := await self.ask(thread, wait=55))["verdict"] == "pending":
            continue
        return answer

    async def approve(self, review_id: str) -> None:
        await self._post("rosa", f"reviews/{review_id}/decision", {"type": "approve"})

    async def cycle(self) -> float:
        """The seconds from sending an approval to the waiting caller's answer."""

        async def heard() -> float:
            assert (await self.wait_for_verdict(thread))["verdict"] == "proceed"
            return time.monotonic()

        thread = uuid.uuid4().hex
        asked = await self.ask(thread)
        hearing = asyncio.create_task(heard())
        # So that the caller is waiting by then.
        await asyncio.sleep(0.15)
        sent = time.monotonic()
        await self.approve(asked["review_id"])
        seconds = await hearing - sent
        await self._post("caller", f"calls/{asked['id']}/outcome", {"status": "succeeded"})
        return seconds


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def _approvals(console: Console) -> dict[str, Any]:
    async with _session() as session:
        ways = {
            "outside_ms": _Api(console, session).cycle,
            "hosted_ms": cycles.served(f"{console.url}/langgraph", console.tokens["ana"]),
        }
        found: dict[str, Any] = {name: [] for name in ways}
        for cycle in ways.values():
            await cycles.latency(cycle)
        for _ in range(_ROUNDS):
            for name, cycle in ways.items():
                found[name].append(round(await cycles.latency(cycle), 1))
    pairs = zip(found["outside_ms"], found["hosted_ms"], strict=True)
    return found | {"to_hosted": round(statistics.median(a / b for a, b in pairs), 2)}


def approvals(console: Console, folder: Path) -> dict[str, Any]:
    service_token(console, "caller")
    return asyncio.run(_approvals(console))


async def _waiting_callers(console: Console) -> dict[str, Any]:
    web = console.part("web")

    def cost() -> dict[str, int]:
        [(connections, in_use)] = console.sql(_CONNECTIONS)
        return {
            "web_mb": round(web.memory_info().rss / _MB),
            "web_threads": web.num_threads(),
            "web_open_files": web.num_fds(),
            "postgres_connections": connections,
            "postgres_connections_in_use": in_use,
        }

    async with _session() as session:
        api = _Api(console, session)
        await asyncio.gather(*(api.cycle() for _ in range(_AT_ONCE)))
        before, callers = cost(), list[asyncio.Task[Any]]()
        while len(callers) < _CALLERS:
            threads = [uuid.uuid4().hex for _ in range(_AT_ONCE)]
            callers += [asyncio.create_task(api.wait_for_verdict(each)) for each in threads]
            while len(cards := console.sql(_PENDING)) < len(callers):
                assert not any(caller.done() for caller in callers)
                await asyncio.sleep(0.05)
        await asyncio.sleep(2)
        waiting = cost()
        for (review_id,) in cards:
            await api.approve(review_id)
        verdicts = Counter(answer["verdict"] for answer in await asyncio.gather(*callers))
    more = waiting["web_mb"] - before["web_mb"]
    return {"before": before, "waiting": waiting, "more_mb": more, "verdicts": verdicts}


def waiting_callers(console: Console, folder: Path) -> dict[str, Any]:
    service_token(console, "caller")
    return asyncio.run(_waiting_callers(console))
