"""How large a request may be: 1 MB, except for the input of a run."""

import io
import json
import re

from django.conf import settings
from django.http import HttpRequest

from interlock.protocol import values
from interlock.protocol.errors import SignedOut, TooLarge
from interlock.protocol.values import MAX_BODY, Json
from interlock.runs.lifecycle import require_starter
from interlock.serving import tokens

_STARTS = re.compile(r"/api/v1/runs|/langgraph/(threads/[^/]+/)?runs(/wait|/stream)?")
_START_FORM = "/agents/start"


def largest(method: str, path: str) -> int:
    """`check` refuses any body that declares more bytes than this."""
    takes_input = method == "POST" and (path == _START_FORM or _STARTS.fullmatch(path))
    return settings.MAX_INPUT_MB * MAX_BODY if takes_input else MAX_BODY


def check(request: HttpRequest) -> None:
    """Before anything reads the body."""
    is_post = request.method == "POST"
    if is_post and _STARTS.fullmatch(request.path):
        _admit_input(request)
    elif is_post and request.path == _START_FORM:
        check_input(_declared(request))
    elif _declared(request) > MAX_BODY:
        raise TooLarge


def check_sender_of_form(request: HttpRequest) -> None:
    """Once the session is known, and before the form's files are read."""
    if request.path == _START_FORM and _declared(request) > MAX_BODY:
        if not request.user.is_authenticated:
            raise SignedOut("Your session has ended. Sign in in another tab, then try again.")
        require_starter(request.user)


def check_input(size: int) -> None:
    if size > settings.MAX_INPUT_MB * MAX_BODY:
        raise TooLarge(
            f"A run's input may be {settings.MAX_INPUT_MB} MB, in which a file counts a third more "
            "than its size. Send less, or raise INTERLOCK_MAX_INPUT_MB."
        )


def parsed(request: HttpRequest) -> Json:
    """The body as JSON, of which only `input` may be large."""
    body = values.parse(request.body or b"{}")
    if len(request.body) > MAX_BODY and isinstance(body, dict):
        rest = json.dumps(body | {"input": None}, ensure_ascii=False, separators=(",", ":"))
        if len(rest.encode()) > MAX_BODY:
            raise TooLarge("Apart from its input, the request is larger than 1 MB. Send less.")
    return body


def _declared(request: HttpRequest) -> int:
    length = request.headers.get("content-length", "")
    return int(length) if length.isdecimal() else 0


def _admit_input(request: HttpRequest) -> None:
    """It counts what it reads, since a body that is sent in chunks declares no length."""
    check_input(_declared(request))
    body = request.read(MAX_BODY + 1)
    if len(body) > MAX_BODY:
        if (token := tokens.of_person(request)) is None:
            raise SignedOut("No valid token. `interlock token create` makes one.")
        require_starter(token.person)
        body += request.read(settings.MAX_INPUT_MB * MAX_BODY + 1 - len(body))
        check_input(len(body))
    # What `request.body` would do, if Django's limit were not the same for every route.
    request._body, request._stream = body, io.BytesIO(body)
