"""Serves the busy routes that take a token, without the sessions, forms and files of a page.

Django's own handler starts a thread for each request, and passes in and out of it several times.
"""

import asyncio
import re
from typing import Any

from corsheaders.middleware import CorsMiddleware
from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpRequest, HttpResponseBase
from django.middleware.security import SecurityMiddleware

from interlock.database import threads
from interlock.web.middleware.errors import ErrorMiddleware

PATHS = re.compile(r"/langgraph/|/api/v1/(runs|reviews|decisions|cancels)")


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
        with body:
            request, response = self.create_request(scope, body)
            if request is not None:
                # With an index, the store waits for a worker. That must not hold decisions up.
                may_wait = request.path.startswith("/langgraph/store/")
                response = await threads.run(lambda: self._respond(request), may_wait=may_wait)
        assert response is not None
        if not response.streaming:
            await self.send_response(response, send)
            return
        # The only message that can follow a body is the client's leaving.
        tasks = [
            asyncio.create_task(job) for job in (self.send_response(response, send), receive())
        ]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if not tasks[0].cancelled():
            tasks[0].result()

    def _respond(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        if not response.streaming:
            # Without a length, the answer would go out in chunks.
            response["Content-Length"] = len(response.content)  # type: ignore[attr-defined]
        return response
