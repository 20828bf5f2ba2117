"""Errors, in the form that each caller can show: JSON, a line of text for htmx, or a page."""

from collections.abc import Callable
from urllib.parse import urlencode

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFilesSent
from django.db import Error as DatabaseError
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.urls import reverse
from psycopg.errors import ReadOnlySqlTransaction
from pydantic import ValidationError

from interlock.database import failures
from interlock.protocol import values
from interlock.protocol.errors import Refusal, TooLarge
from interlock.serving import disk, rate_limit, sizes
from interlock.web.pages import is_htmx

_EXPLAINED = (Refusal, OperationalError, InterfaceError)
_HEADINGS = {401: "Signed out", 403: "Not allowed", 404: "Not found", 503: "Not available"}


class ErrorMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        try:
            sizes.check(request)
            rate_limit.check(request)
        except _EXPLAINED as error:
            return _explained(request, error)
        return self.get_response(request)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        is_explained = (
            isinstance(error, _EXPLAINED)
            or (isinstance(error, DatabaseError) and failures.is_outage(error))
            or (isinstance(error, OSError) and disk.explains(error))
            or (isinstance(error, ValidationError) and _hides_an_outage(error))
        )
        return _explained(request, error) if is_explained else None


class UploadMiddleware:
    """Its turn comes before the CSRF check, which reads the whole form."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        try:
            sizes.check_sender_of_form(request)
        except _EXPLAINED as error:
            return _explained(request, error)
        return self.get_response(request)


def _hides_an_outage(error: ValidationError) -> bool:
    """Pydantic keeps only the text of an error that it meets while reading an answer's field."""
    return any(
        found["type"] == "get_attribute_error"
        and found["ctx"]["error"].startswith(("OperationalError:", "InterfaceError:"))
        for found in error.errors()
    )


def _explained(request: HttpRequest, error: Exception) -> HttpResponse:
    if isinstance(error, Refusal):
        return _refused(request, error)
    return _answer(request, 503, _why_not_available(error))


def _why_not_available(error: Exception) -> str:
    if disk.explains(error):
        return "The disk is full. Make room, then try again."
    if failures.is_timeout(error):
        return "The database took too long. Try again, or narrow the search if this was one."
    if isinstance(error.__cause__, ReadOnlySqlTransaction):
        return "The database is read-only. Check that it is the primary, and that it has room."
    return "The database is not answering. Check that it is running, then try again."


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        return _refused(request, TooLarge())
    if isinstance(exception, TooManyFilesSent):
        most = settings.DATA_UPLOAD_MAX_NUMBER_FILES
        return _refused(request, TooLarge(f"A message may carry {most} files. Choose fewer."))
    if isinstance(exception, DisallowedHost):
        message = "Interlock does not answer to this host name. Add it to INTERLOCK_ALLOWED_HOSTS."
        return _answer(request, 400, message)
    return _answer(request, 400, "This request could not be read.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, 404, "There is nothing at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    return _answer(request, 500, "Interlock met an error. The server's log has the details.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return _answer(request, 403, f"This form could not be verified. Reload the page. ({reason})")


def _refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    response = _answer(request, refusal.status, refusal.message)
    if is_htmx(request) and request.path == reverse("start"):
        # app.js marks these controls.
        response["Interlock-Invalid"] = urlencode([("name", name) for name in refusal.fields])
    for name, value in refusal.headers.items():
        response[name] = value
    return response


def _answer(request: HttpRequest, status: int, message: str) -> HttpResponse:
    message = values.storable(message)
    if request.path.startswith(("/api/", "/langgraph")):
        return JsonResponse({"detail": message, "fields": {}}, status=status)
    if is_htmx(request):
        return HttpResponse(message, status=status, content_type="text/plain; charset=utf-8")
    # Without the request, so that this page needs no database.
    context = {
        "status": status,
        "phrase": _HEADINGS.get(status, "That did not work"),
        "message": message,
    }
    return HttpResponse(render_to_string("error.html", context), status=status)
