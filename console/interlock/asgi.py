"""The web process. Django must be set up before this is imported; `interlock web` does that."""

from channels.routing import ProtocolTypeRouter
from channels.sessions import CookieMiddleware
from django.core.asgi import get_asgi_application

from interlock.web.sockets import PageSocket

application = ProtocolTypeRouter(
    {"http": get_asgi_application(), "websocket": CookieMiddleware(PageSocket.as_asgi())}
)
