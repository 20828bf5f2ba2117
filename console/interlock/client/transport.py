"""Carries out an exchange with the console, blocking or async.

An exchange is a generator, so that it is written once for both. It yields a request and is sent
the response, or yields a number of seconds to pause for.
"""

import asyncio
import json
import os
import time
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import httpx

Result = TypeVar("Result")
# For an answer that is not being held. A connection that has gone silent ends after this long.
_ANSWER_SECONDS = 15
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Post:
    path: str
    body: dict[str, Any]


Reply: TypeAlias = httpx.Response | httpx.RequestError
Exchange: TypeAlias = Generator[Post | float, Any, Result]


class Transport:
    """Keeps no connection between exchanges, so any thread, event loop or fork may use it."""

    def __init__(self, url: str | None, token: str | None) -> None:
        self.url = (url or _default_url()).strip().rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise ValueError(
                "Say where the console is: pass url= or set INTERLOCK_URL, such as "
                "https://interlock.example.com."
            )
        token = (token or os.environ.get("INTERLOCK_TOKEN", "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError(
                "Pass token= or set INTERLOCK_TOKEN. `interlock token create SERVICE` makes one."
            )
        self._options: dict[str, Any] = {
            "base_url": f"{self.url}/api/v1/",
            "headers": {"authorization": f"Bearer {token}", "content-type": "application/json"},
            "verify": httpx.create_ssl_context(),
            # No proxy stands between two processes of one machine.
            "trust_env": httpx.URL(self.url).host not in ("127.0.0.1", "localhost", "::1"),
        }

    def run(self, exchange: Exchange[Result]) -> Result:
        reply: Reply | None = None
        with httpx.Client(**self._options) as http:
            while True:
                try:
                    step = exchange.send(reply)
                except StopIteration as end:
                    result: Result = end.value
                    return result
                try:
                    if isinstance(step, Post):
                        reply = http.send(_request(http, step))
                    else:
                        time.sleep(step)
                except httpx.RequestError as error:
                    reply = error

    async def arun(self, exchange: Exchange[Result]) -> Result:
        reply: Reply | None = None
        async with httpx.AsyncClient(**self._options) as http:
            while True:
                try:
                    step = exchange.send(reply)
                except StopIteration as end:
                    result: Result = end.value
                    return result
                try:
                    if isinstance(step, Post):
                        reply = await http.send(_request(http, step))
                    else:
                        await asyncio.sleep(step)
                except httpx.RequestError as error:
                    reply = error


def _request(http: httpx.Client | httpx.AsyncClient, post: Post) -> httpx.Request:
    timeout = httpx.Timeout(post.body.get("wait", 0) + _ANSWER_SECONDS, connect=_CONNECT_SECONDS)
    return http.build_request("POST", post.path, content=json.dumps(post.body), timeout=timeout)


def _default_url() -> str:
    if given := os.environ.get("INTERLOCK_URL"):
        return given
    # Where `up` says that it listens. conf/variables.py knows too, but loads Postgres's driver.
    address = Path(os.environ.get("INTERLOCK_DATA_DIR") or ".interlock", "address").expanduser()
    return address.read_text() if address.exists() else ""
