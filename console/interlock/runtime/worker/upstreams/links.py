"""One connection to an MCP server. It carries one call at a time, and never sends a call twice."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from pydantic import BaseModel, ValidationError

from interlock.protocol import gateway
from interlock.protocol.errors import SetupError
from interlock.protocol.upstreams import Upstream
from interlock.protocol.values import Json
from interlock.runtime.worker.upstreams.commands import Command, Site

# A command such as `uvx` may first have to fetch its server.
_COMMAND_SECONDS = 45
_CONNECT_SECONDS = 5
_LIST_SECONDS = 10
_MOST_PAGES = 100
# These mean a refusal, but prove none: servers also give them for a result that fails validation.
_REFUSALS = (types.METHOD_NOT_FOUND, types.INVALID_PARAMS)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)


class Unreachable(Exception):
    """No call has reached the server."""


class TurnedDown(Exception):
    """The call has not run, since the server did not get it or would not take it."""


class Lost(Exception):
    """The call was sent, and may have run."""


class Link:
    def __init__(self, upstream: Upstream, site: Site) -> None:
        self._upstream, self._site = upstream, site
        self._command = Command(upstream, site) if upstream.command else None
        self._client: Client | None = None
        # The latest error status of an HTTP server, which the SDK does not pass on.
        self._status = 0
        self.is_closed = False

    async def open(self) -> None:
        try:
            try:
                # Older commands crash if they are asked for the 2026 protocol.
                await self._connect("legacy" if self._command else "auto")
            except Exception as error:
                if not (self._command and _is_servers_answer(_first(error))):
                    raise
                await self._command.stop()
                self._command = Command(self._upstream, self._site)
                await self._connect("auto")
        except Exception as error:
            raise Unreachable(await self._close_after(error)) from None

    async def tools(self) -> dict[str, Json]:
        """Their definitions by name, as the server gives them at this moment."""
        assert self._client
        found: dict[str, Json] = {}
        cursor = None
        try:
            async with asyncio.timeout(_LIST_SECONDS):
                for _ in range(_MOST_PAGES):
                    page = await self._client.list_tools(cursor=cursor)
                    found |= {tool.name: _plain(tool) for tool in page.tools}
                    if not (cursor := page.next_cursor):
                        break
        except Exception as error:
            raise Unreachable(await self._close_after(error)) from None
        return found

    async def call(self, tool: str, args: dict[str, Json], idempotency_key: str) -> Json:
        assert self._client
        self._status = 0
        meta: Any = {"interlock/idempotency_key": idempotency_key}
        try:
            # Not `Client.call_tool`, which sends a call again after some answers.
            answer = await self._client.session.call_tool(tool, args, meta=meta)
        except Exception as error:
            if isinstance(error, MCPError) and error.code in _REFUSALS:
                return gateway.error(error.message)
            is_unsent = (
                isinstance(error, SessionNotFoundError)
                or isinstance(error.__cause__, _NEVER_SENT)
                or self._status in (401, 403, 429)
            )
            raise (TurnedDown if is_unsent else Lost)(await self._close_after(error)) from None
        result = _plain(answer)
        # These describe the connection to the server, and the caller has another.
        del result["resultType"]
        meta = result.pop("_meta", {})
        meta = {key: meta[key] for key in meta if not key.startswith("io.modelcontextprotocol/")}
        return result | {"_meta": meta} if meta else result

    async def close(self) -> bool:
        """Whether nothing of its call can still be running. Over HTTP, that is never known."""
        self.is_closed = True
        is_gone = bool(self._command and await self._command.stop())
        self._keeper.cancel()
        return is_gone

    async def _connect(self, mode: str) -> None:
        opened: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        # The SDK's client must be entered and left by one task.
        self._keeper = asyncio.create_task(self._keep(mode, opened))
        async with asyncio.timeout(_COMMAND_SECONDS if self._command else _CONNECT_SECONDS):
            self._client = await opened

    async def _keep(self, mode: str, opened: asyncio.Future[Client]) -> None:
        transport = self._command.transport() if self._command else self._over_http()
        try:
            async with Client(
                transport, mode=mode, cache=None, validate_tool_results=False
            ) as client:
                opened.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:
            if not opened.done():
                opened.set_exception(error)

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        upstream = self._upstream
        headers = {key: upstream.filled(text, os.environ) for key, text in upstream.headers.items()}
        http = httpx2.AsyncClient(
            headers=headers,
            # A call's own timeout ends the wait for its answer.
            timeout=httpx2.Timeout(_CONNECT_SECONDS, read=None),
            event_hooks={"response": [self._note_status]},
        )
        async with (
            http,
            streamable_http_client(
                upstream.filled(upstream.url, os.environ),
                http_client=http,
                max_sse_event_size=self._site.most_bytes,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code if response.is_error else 0

    async def _close_after(self, error: BaseException) -> str:
        """Returns what went wrong. An HTTP error's own text may quote a secret."""
        await self.close()
        error = _first(error)
        if isinstance(error, SetupError):
            return str(error).removesuffix(".")
        if isinstance(error, TimeoutError):
            return "it gave no answer in time"
        if isinstance(error, ValidationError):
            return "its answer is not valid MCP"
        if isinstance(error.__cause__, _NEVER_SENT):
            return "no connection could be made"
        if self._status:
            return f"it answered with HTTP status {self._status}"
        if isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED:
            return (self._command and self._command.ending) or "the connection was lost"
        if isinstance(error, MCPError) and error.code != types.INVALID_REQUEST:
            return f"it answered with the error {error.message[:500]!r}"
        return f"its answer could not be used ({type(error).__name__})"


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _is_servers_answer(error: BaseException) -> bool:
    return isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED


def _plain(model: BaseModel) -> dict[str, Json]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
