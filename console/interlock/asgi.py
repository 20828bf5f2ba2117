"""The web process. Django must be set up before this is imported; `interlock web` does that."""

from typing import Any

from channels.routing import ProtocolTypeRouter
from channels.sessions import CookieMiddleware
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import get_resolver

from interlock.database import lanes
from interlock.gateway import door
from interlock.runs import pending_cancels
from interlock.serving import control, intake, outflow
from interlock.system import garbage_collection, right_of_way
from interlock.web.live.sockets import PageSocket
from interlock.web.middleware import proxy, token_routes

_whole, _lean = get_asgi_application(), token_routes.LeanHandler()


async def _http(scope: Any, receive: Any, send: Any) -> None:
    method, path = scope["method"], scope["path"]
    if door.is_for_gateway(path):
        await door.serve(scope, receive, send)
        return
    lane = control.lane_of(method, path)
    with control.ahead_of_others(lane):
        if token_routes.PATHS.match(path):
            await _lean(scope, receive, send)
            return
        # Django starts a thread for each of these, so a lane need only give it a connection.
        with lanes.within(lane):
            await control.in_turn(lane, method, path, lambda: _whole(scope, receive, send))


_router = ProtocolTypeRouter({"http": _http, "websocket": CookieMiddleware(PageSocket.as_asgi())})
application = proxy.behind(settings.TRUSTED_PROXIES, _router)
# This imports every view.
get_resolver().check()
control.open_lanes()
intake.install()
outflow.install()
# An earlier web process may have died half way through them.
pending_cancels.go_on_in_background()
right_of_way.switch_threads_sooner()
garbage_collection.settle()
