"""The web process. Django must be set up before this is imported; `interlock web` does that."""

from typing import Any

from channels.routing import ProtocolTypeRouter
from channels.sessions import CookieMiddleware
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import get_resolver

from interlock.system import garbage_collection
from interlock.web import lean, proxy
from interlock.web.sockets import PageSocket

_whole, _lean = get_asgi_application(), lean.LeanHandler()


async def _http(scope: Any, receive: Any, send: Any) -> None:
    await (_lean if lean.PATHS.match(scope["path"]) else _whole)(scope, receive, send)


_router = ProtocolTypeRouter({"http": _http, "websocket": CookieMiddleware(PageSocket.as_asgi())})
application = proxy.behind(settings.TRUSTED_PROXIES, _router)
# This imports every view.
get_resolver().check()
garbage_collection.settle()
