"""The web process. Django must be set up before this is imported; `interlock web` does that."""

from typing import Any

from channels.routing import ProtocolTypeRouter
from channels.sessions import CookieMiddleware
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import get_resolver

from interlock.system import garbage_collection
from interlock.web.live.sockets import PageSocket
from interlock.web.middleware import proxy, token_routes

_whole, _lean = get_asgi_application(), token_routes.LeanHandler()


async def _http(scope: Any, receive: Any, send: Any) -> None:
    await (_lean if token_routes.PATHS.match(scope["path"]) else _whole)(scope, receive, send)


_router = ProtocolTypeRouter({"http": _http, "websocket": CookieMiddleware(PageSocket.as_asgi())})
application = proxy.behind(settings.TRUSTED_PROXIES, _router)
# This imports every view.
get_resolver().check()
garbage_collection.settle()
