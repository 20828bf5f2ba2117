"""Serves the busy routes that take a token, without the sessions, forms and files of a page.

Django's own handler starts a thread for each request, and passes in and out of it several times.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from corsheaders.middleware import CorsMiddleware
from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpRequest, HttpResponseBase
from django.middleware.security import SecurityMiddleware

from interlock.database import threads
from interlock.protocol.values import MAX_BODY
from interlock.serving import control, waiting
from interlock.serving.leaving import unless_client_leaves
from interlock.web.middleware.errors import ErrorMiddleware

PATHS = re.compile(r"/langgraph/|/api/v1/(runs|reviews|decisions|cancels|calls)")


class LeanHandler(ASGIHandler):
    def load_middleware(self, is_async: bool = False) -> None:
        def for_known_hosts(request: HttpRequest) -> Any:
            request.get_host()
            return self._get_response(request)  # type: ignore[attr-defined]

        errors = ErrorMiddleware(convert_exception_to_response(for_known_hosts))  # type: ignore[arg-type]
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware = [errors.process_exception]
        chain: Any = convert_exception_to_response(SecurityMiddleware(errors))
        # Outermost, since a browser hides an error that lacks these headers from its page.
        self._middleware_chain = CorsMiddleware(chain) if settings.CORS_ALLOWED_ORIGINS else chain

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        request, response = self.create_request(scope, body)
        if request is None:
            body.close()
        else:
            response = await self._respond_in_lane(request, body)
            if hold := waiting.take_hold(request):
                response = await self._after_hold(request, hold, response, receive)
        if response is None:
            return
        if not response.streaming:
            await self.send_response(response, send)
            return
        await unless_client_leaves(self.send_response(response, send), receive)

    async def _after_hold(
        self, request: HttpRequest, hold: waiting.Hold, so_far: HttpResponseBase, receive: Any
    ) -> HttpResponseBase | None:
        """None if the client has left. Calling the view then would spend an approval on nobody."""
        deciding = waiting.for_decision(hold.review_id, hold.seconds)
        has_closed = await unless_client_leaves(deciding, receive)
        if has_closed is None:
            return None
        if not has_closed:
            return so_far
        return await threads.run(lambda: self._respond(request))

    async def _respond_in_lane(self, request: HttpRequest, body: IO[bytes]) -> HttpResponseBase:
        method, path = request.method or "", request.path
        lane = control.lane_of(method, path)
        if control.is_resume(method, path, lambda: _peek(body)):
            lane = control.DECISIONS

        def respond() -> HttpResponseBase:
            # Closed here, since this may outlast the request of a client that has left.
            with body:
                return self._respond(request)

        return await control.in_turn(
            lane, method, path, lambda: threads.run(respond, lane=lane, threads=_threads_for(path))
        )

    def _respond(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        if not response.streaming:
            # Without a length, the answer would go out in chunks.
            response["Content-Length"] = len(response.content)  # type: ignore[attr-defined]
        return response


def _threads_for(path: str) -> ThreadPoolExecutor:
    if path.startswith("/langgraph/store/"):
        # With an index, the store waits for a worker.
        return threads.PATIENT
    return threads.HEAVY if path == "/langgraph/threads/search" else threads.ORDINARY


def _peek(body: IO[bytes]) -> bytes:
    """No more than the event loop can afford to parse. Only a run's input may be longer."""
    start = body.read(MAX_BODY + 1)
    body.seek(0)
    return start if len(start) <= MAX_BODY else b""
