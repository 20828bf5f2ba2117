"""The HTTP side of /mcp/NAME: refuses what may not come in, and notices a caller that leaves."""

import asyncio
import functools
import importlib
import io
import json
from collections.abc import Awaitable, Callable
from typing import Any
from uuid import UUID

from django.core.handlers.asgi import ASGIRequest
from django.db import Error

from interlock.database import failures, threads
from interlock.gateway import callers
from interlock.gateway.callers import Caller
from interlock.governance.gateway import requests
from interlock.protocol import origins, values
from interlock.protocol.errors import Invalid, NotFound, Refusal, SignedOut, TooLarge
from interlock.protocol.values import MAX_BODY, Json
from interlock.serving import control, rate_limit, sizes
from interlock.serving.leaving import unless_client_leaves

_PREFIX = "/mcp/"

Send = Callable[[dict[str, Any]], Awaitable[None]]

# JSON-RPC's codes.
_PARSE_ERROR, _INVALID_REQUEST, _INTERNAL_ERROR = -32700, -32600, -32603


class _Malformed(Refusal):
    pass


class _NotAllowed(Refusal):
    status = 405
    headers = {"Allow": "POST"}


class _Unavailable(Refusal):
    status = 503


def is_for_gateway(path: str) -> bool:
    return f"{path}/".startswith(_PREFIX)


async def serve(scope: Any, receive: Any, send: Send) -> None:
    message = None
    try:
        if (body := await _read(receive)) is None:
            return
        request = ASGIRequest(scope, io.BytesIO(body))
        callers.check_origin(request)
        sizes.check(request)
        message = _parsed(body) if request.method == "POST" else None
        caller = await _let_in(request, message)
        if _is_cancel(message):
            await _respond(send, 202, b"", {})
            return
        await unless_client_leaves(_answer(caller, scope, body, message, send), receive)
    except Refusal as refusal:
        await _refuse(send, refusal, message)


async def _read(receive: Any) -> bytes | None:
    """None if the client has left."""
    body: bytes = b""
    while (event := await receive())["type"] == "http.request":
        body += bytes(event.get("body", b""))
        if len(body) > MAX_BODY:
            raise TooLarge
        if not event.get("more_body"):
            return body
    return None


def _parsed(body: bytes) -> Json:
    """More strictly than the MCP library, so that no argument can be read in two ways."""
    try:
        return values.parse(body)
    except Invalid as invalid:
        return _Malformed(invalid.message)


def _is_cancel(message: Json) -> bool:
    match message:
        case {"method": "notifications/cancelled", "params": {"requestId": str() | int()}}:
            return "id" not in message
    return False


async def _let_in(request: ASGIRequest, message: Json) -> Caller:
    """It also carries out a cancel, which is never too fast and waits behind no other request."""
    is_cancel = _is_cancel(message)
    if not is_cancel:
        rate_limit.check(request)
    if not (server := request.path[len(_PREFIX) :].removesuffix("/")):
        raise NotFound("Name a server: use /mcp/NAME for the entry [mcp.NAME] of interlock.toml.")

    def let_in() -> Caller:
        caller = callers.identify(request, server)
        if is_cancel:
            key = caller.key_of(message["params"]["requestId"])
            with origins.through(origins.Via.MCP, UUID(caller.wanted.token_id)):
                requests.cancel(key, is_unique=bool(caller.session))
        return caller

    try:
        caller = await threads.run(let_in, lane=control.DECISIONS if is_cancel else None)
    except Error as error:
        if failures.is_outage(error) or failures.is_timeout(error):
            raise _Unavailable("The database is not answering. Try again later.") from None
        raise
    if request.method != "POST":
        raise _NotAllowed("The gateway takes only POST. It keeps no stream and no session.")
    if isinstance(message, _Malformed):
        raise message
    match message:
        case {"jsonrpc": "2.0", "method": str()} if type(message.get("id", 0)) in (str, int):
            return caller
    raise Refusal('Send one JSON-RPC message, with "jsonrpc": "2.0", a "method" and an "id".')


async def _answer(caller: Caller, scope: Any, body: bytes, message: Json, send: Send) -> None:
    exchanges = await asyncio.shield(_importing())
    await exchanges.Exchange(caller, message, send).serve(scope, body)


@functools.cache
def _importing() -> asyncio.Task[Any]:
    """Late and in a thread, since the MCP library takes time and memory that most can save."""
    load = asyncio.to_thread(importlib.import_module, "interlock.gateway.exchanges")
    return asyncio.create_task(load)


async def _refuse(send: Send, refusal: Refusal, message: Json) -> None:
    code = _INTERNAL_ERROR if refusal.status >= 500 else _INVALID_REQUEST
    error = {
        "code": _PARSE_ERROR if isinstance(refusal, _Malformed) else code,
        "message": values.storable(refusal.message),
    }
    request_id = message.get("id") if isinstance(message, dict) else None
    request_id = request_id if type(request_id) in (str, int) else None
    headers = {"Content-Type": "application/json", **refusal.headers}
    if isinstance(refusal, SignedOut):
        headers["WWW-Authenticate"] = "Bearer"
    body = json.dumps({"jsonrpc": "2.0", "id": request_id, "error": error}).encode()
    await _respond(send, refusal.status, body, headers)


async def _respond(send: Send, status: int, body: bytes, headers: dict[str, str]) -> None:
    headers = headers | {"Content-Length": str(len(body)), "X-Content-Type-Options": "nosniff"}
    encoded = [(name.encode(), text.encode()) for name, text in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    await send({"type": "http.response.body", "body": body})
