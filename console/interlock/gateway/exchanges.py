"""One MCP request and its answer. The MCP library speaks each revision of the protocol."""

import asyncio
import itertools
import secrets
from collections.abc import MutableMapping
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError

from interlock.gateway import older_calls
from interlock.gateway.callers import SESSION_HEADER, Caller
from interlock.gateway.relay import Relay
from interlock.protocol import gateway
from interlock.protocol.errors import Refusal, TooMany
from interlock.protocol.gateway import Stage
from interlock.protocol.outside import PENDING_RETRY_SECONDS
from interlock.protocol.values import Json

_VERSION = version("interlock-console")
# Often enough for a client whose timeout starts again with each.
_PROGRESS_SECONDS = 2


class Exchange:
    def __init__(self, caller: Caller, message: Json, send: Any) -> None:
        self._caller, self._message, self._send = caller, message, send
        # The response's status is held back while a refusal may yet take its place.
        self._start: dict[str, Any] | None = None
        self._has_begun = False
        self._refusal: Refusal | None = None

    async def serve(self, scope: Any, body: bytes) -> None:
        if call := older_calls.found_in(self._caller.request, self._message):
            await call.answer(self._call_tool, self._pass_on)
        else:
            await self._through_library(scope, body)
        if self._refusal:
            raise self._refusal

    async def _through_library(self, scope: Any, body: bytes) -> None:
        server: Server[Any] = Server(
            self._caller.upstream.name,
            version=_VERSION,
            on_list_tools=self._list_tools,
            on_call_tool=self._on_call_tool,
            # Otherwise the library would fetch the list of tools before each call.
            get_tool_input_schema=lambda name: None,
        )
        # Its spans would go to the collector that is meant for the audit trail's.
        server.middleware.clear()
        events: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        events.put_nowait({"type": "http.request", "body": body})
        # A manager for each request, since Daphne has no lifespan in which one could run.
        manager = StreamableHTTPSessionManager(server, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, events.get, self._pass_on)

    async def _pass_on(self, event: MutableMapping[str, Any]) -> None:
        if event["type"] == "http.response.start":
            self._start = dict(event)
        elif not self._refusal:
            await self._begin()
            await self._send(event)

    async def _begin(self) -> None:
        if self._start and not self._has_begun:
            self._has_begun = True
            headers = list(self._start["headers"])
            if self._message["method"] == "initialize":
                headers.append((SESSION_HEADER.encode(), secrets.token_hex(16).encode()))
            await self._send(self._start | {"headers": headers})

    async def _list_tools(
        self, context: ServerRequestContext[Any], _: Any
    ) -> types.ListToolsResult:
        reply = await Relay(self._caller, context.request_id).run()
        if reply.stage == Stage.UNAVAILABLE:
            raise MCPError(types.INTERNAL_ERROR, reply.result)
        if "tools" not in reply.result:
            raise MCPError(types.INTERNAL_ERROR, reply.result["content"][0]["text"])
        return types.ListToolsResult.model_validate(reply.result)

    async def _on_call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        async def report(count: int, doing: str) -> None:
            await context.session.report_progress(count, message=doing)

        return await self._call_tool(context.request_id, params, report)

    async def _call_tool(
        self, request_id: Json, params: types.CallToolRequestParams, report: older_calls.Progress
    ) -> types.CallToolResult:
        relay = Relay(self._caller, request_id, params.name, params.arguments or {})
        reporting = asyncio.create_task(self._report_progress(relay, report))
        try:
            reply = await relay.run()
        finally:
            reporting.cancel()
        if reply.stage == Stage.NO_SUCH_TOOL:
            raise MCPError(types.INVALID_PARAMS, reply.result)
        if reply.stage == Stage.TOO_MANY and not self._has_begun:
            self._refusal = TooMany(reply.result, PENDING_RETRY_SECONDS)
        if reply.stage in (Stage.TOO_MANY, Stage.UNAVAILABLE):
            reply = gateway.not_run(reply.result)
        return types.CallToolResult.model_validate(reply.result)

    async def _report_progress(self, relay: Relay, report: older_calls.Progress) -> None:
        """Only a client that has asked for progress gets these."""
        with suppress(TimeoutError):
            await asyncio.wait_for(relay.has_card.wait(), _PROGRESS_SECONDS)
        for count in itertools.count(1):
            if relay.has_card.is_set():
                await self._begin()
            await report(count, relay.doing)
            await asyncio.sleep(_PROGRESS_SECONDS)
