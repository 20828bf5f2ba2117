"""Answers a tool call of the 2025 revisions with a plain stream of events.

The MCP library's transport for them takes over 100 kB for each caller that waits. Whatever is not
a well-formed tool call is left to it.
"""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from mcp import types
from mcp.shared.exceptions import MCPError
from mcp.types import methods
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError

from interlock.protocol.values import Json

# Takes a count that rises, and what the gateway is doing.
Progress = Callable[[int, str], Awaitable[None]]
CallTool = Callable[[Json, types.CallToolRequestParams, Progress], Awaitable[types.CallToolResult]]

_METHOD = "tools/call"
_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
# A proxy cuts a silent connection, so every so many reports a client without progress gets a ping.
_REPORTS_PER_PING = 7


@dataclass(frozen=True)
class OlderCall:
    id: str | int
    version: str
    params: types.CallToolRequestParams

    async def answer(self, call_tool: CallTool, send: Any) -> None:
        token = (self.params.meta or {}).get("progress_token")

        async def write(text: str, *, is_last: bool = False) -> None:
            body = f"{text}\r\n\r\n".encode()
            await send({"type": "http.response.body", "body": body, "more_body": not is_last})

        async def report(count: int, doing: str) -> None:
            if token is not None:
                params = {"progressToken": token, "progress": count, "message": doing}
                await write(_event(method="notifications/progress", params=params))
            elif count % _REPORTS_PER_PING == 0:
                await write(": ping")

        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        try:
            last = _event(
                id=self.id, result=self._fitted(await call_tool(self.id, self.params, report))
            )
        except MCPError as error:
            last = _event(id=self.id, error={"code": error.code, "message": error.message})
        await write(last, is_last=True)

    def _fitted(self, result: types.CallToolResult) -> Json:
        plain = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        # Only later revisions allow any other value there. The content says the same.
        if not isinstance(plain.get("structuredContent"), dict):
            plain.pop("structuredContent", None)
        return methods.serialize_server_result(_METHOD, self.version, plain)


def found_in(request: HttpRequest, message: Json) -> OlderCall | None:
    version = request.headers.get("mcp-protocol-version", types.DEFAULT_NEGOTIATED_VERSION)
    is_ours = (
        message["method"] == _METHOD
        and "id" in message
        and version in HANDSHAKE_PROTOCOL_VERSIONS
        and request.content_type == "application/json"
        and request.accepts("text/event-stream")
    )
    if not (is_ours and isinstance(message.get("params"), dict)):
        return None
    try:
        call = methods.parse_client_request(_METHOD, version, message["params"])
    except ValidationError:
        return None
    return OlderCall(message["id"], version, call.params)


def _event(**fields: Json) -> str:
    text = json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":"))
    return f"event: message\r\ndata: {text}"
