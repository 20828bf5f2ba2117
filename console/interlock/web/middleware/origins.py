"""Marks what people do on pages as coming from the web. Each API declares its own way in."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from interlock.protocol import origins


class OriginMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        with origins.through(origins.Via.WEB):
            return self.get_response(request)
