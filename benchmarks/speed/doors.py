"""A service's calls through each of the two doors, as plain HTTP requests."""

import json
import re
import time
from typing import Any

import aiohttp

from tests.support.console import Console

_PAYMENT = {"amount": 5}


def session() -> aiohttp.ClientSession:
    unlimited = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(connector=unlimited, timeout=aiohttp.ClientTimeout())


class Doors:
    def __init__(self, console: Console, http: aiohttp.ClientSession) -> None:
        self._console, self._http = console, http

    async def _post(self, who: str, path: str, body: Any, **headers: str) -> str:
        headers["Authorization"] = f"Bearer {self._console.tokens[who]}"
        async with self._http.post(self._console.url + path, json=body, headers=headers) as answer:
            assert answer.ok, await answer.text()
            return await answer.text()

    async def approve(self, review_id: str) -> None:
        await self._post("rosa", f"/api/v1/reviews/{review_id}/decision", {"type": "approve"})

    async def call_api(self, thread: str) -> float:
        """Returns the moment at which it was told to proceed."""
        call = {"tool": "pay", "args": _PAYMENT, "thread": thread, "call_id": "one", "wait": 55}
        verdict = "pending"
        while verdict == "pending":
            verdict = json.loads(await self._post("caller", "/api/v1/calls", call))["verdict"]
        assert verdict == "proceed", verdict
        return time.monotonic()

    async def gateway(self, thread: str) -> float:
        """Returns the moment at which it had the tool's result."""
        await self.gateways_tool(thread)
        return time.monotonic()

    async def gateways_tool(self, thread: str) -> float:
        """Returns the moment at which the tool started."""
        params = {"name": "pay", "arguments": _PAYMENT}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {"Accept": "application/json, text/event-stream", "Interlock-Thread": thread}
        answer = await self._post("caller", "/mcp/bench", call, **headers)
        paid = re.search("paid at ([0-9.]+)", answer)
        assert paid, answer
        return float(paid[1])
