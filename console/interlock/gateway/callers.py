"""Who is asking at /mcp/NAME, and whether they may."""

from dataclasses import dataclass

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest

from interlock.governance.gateway import requests
from interlock.protocol import origins, values
from interlock.protocol.errors import Forbidden, Refusal
from interlock.protocol.gateway import Wanted
from interlock.protocol.upstreams import Upstream
from interlock.protocol.values import Json
from interlock.serving import tokens

SESSION_HEADER = "mcp-session-id"


@dataclass(frozen=True, kw_only=True)
class Caller:
    request: HttpRequest
    upstream: Upstream
    # Without a tool.
    wanted: Wanted
    # The gateway keeps no sessions. It hands out an id only to tell clients' request ids apart.
    session: str

    def key_of(self, request_id: Json) -> str:
        wanted = self.wanted
        scope = self.session or wanted.thread
        return values.digest([wanted.token_id, wanted.server, scope, str(request_id)])


def check_origin(request: HttpRequest) -> None:
    try:
        own = f"{request.scheme}://{request.get_host()}"
    except DisallowedHost:
        raise Refusal(
            "Interlock does not answer to this host name. Add it to INTERLOCK_ALLOWED_HOSTS."
        ) from None
    if request.headers.get("origin") not in (None, own, *settings.CSRF_TRUSTED_ORIGINS):
        raise Forbidden("The gateway takes no requests from pages of another origin.")


def identify(request: HttpRequest, server: str) -> Caller:
    with origins.through(origins.Via.MCP):
        service = tokens.service_of(request).username
        token_id = origins.current()["token_id"]
    return Caller(
        request=request,
        upstream=requests.upstream_for(service, server),
        wanted=Wanted(
            service=service,
            token_id=token_id,
            server=server,
            thread=request.headers.get("interlock-thread") or f"MCP token {token_id[:8]}",
        ),
        session=request.headers.get(SESSION_HEADER, ""),
    )
