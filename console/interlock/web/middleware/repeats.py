"""Carries out a form once, however often it is sent, and gives each repeat the first answer.

Each load of a page gets a random key, which its forms send. The same key, address and fields are
the same sending. A request without a key, such as a program's, is simply carried out.
"""

import base64
import functools
import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Concatenate, ParamSpec

from cryptography.fernet import Fernet
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import get_user
from django.contrib.sessions.backends.base import UpdateError
from django.contrib.sessions.backends.db import SessionStore
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import rotate_token
from django.utils import timezone
from django.utils.crypto import salted_hmac

from interlock.idempotency import sent_forms
from interlock.protocol.errors import Conflict, Refusal

Route = ParamSpec("Route")
FIELD = "form_key"
# It is sent at each pause in typing, and changes nothing.
_PREVIEW = "preview"
# Long enough for a double click or a reload. After that an answer's text, such as a new password,
# may be out of date, and its session is not handed out again.
_FRESH = timedelta(minutes=2)


@dataclass(frozen=True)
class Answer:
    """A response, with the toasts that go with it and the session that it was given to."""

    status: int
    headers: dict[str, str]
    text: str
    toasts: list[str]
    person_id: int | None
    session_before: str | None
    session_after: str | None


def context(request: HttpRequest) -> dict[str, str]:
    """The context processor that gives a page its key."""
    return {FIELD: secrets.token_urlsafe(24)}


def sent_once(
    view: Callable[Concatenate[HttpRequest, Route], HttpResponseBase],
) -> Callable[Concatenate[HttpRequest, Route], HttpResponseBase]:
    """Not a middleware: those are cancelled when a second click abandons the first request."""

    @functools.wraps(view)
    def guarded(
        request: HttpRequest, /, *args: Route.args, **kwargs: Route.kwargs
    ) -> HttpResponseBase:
        route = request.resolver_match and request.resolver_match.url_name
        if not request.POST.get(FIELD) or route == _PREVIEW:
            return view(request, *args, **kwargs)
        # Made from the form's key, which is not stored, so the database alone opens no answer.
        cipher = Fernet(base64.urlsafe_b64encode(_derive("cipher", request)))
        sent = sent_forms.claim(_derive("digest", request).hex())
        if sent.answer:
            answer = Answer(**json.loads(cipher.decrypt(bytes(sent.answer))))
            return _repeat(request, answer, is_fresh=sent.created_at > timezone.now() - _FRESH)
        try:
            response = view(request, *args, **kwargs)
        except Refusal:
            sent_forms.forget(sent)
            raise
        except Exception:
            with suppress(DatabaseError):
                sent_forms.give_up(sent)
            raise
        if isinstance(response, HttpResponse) and _was_carried_out(request, response):
            _save_session(request)
            written = json.dumps(asdict(_answer_of(request, response)))
            sent_forms.keep(sent, cipher.encrypt(written.encode()))
        else:
            sent_forms.forget(sent)
        return response

    return guarded


def _derive(purpose: str, request: HttpRequest) -> bytes:
    fields = {name: sent for name, sent in request.POST.lists() if name != "csrfmiddlewaretoken"}
    for name, files in request.FILES.lists():
        fields[name] = [f"{file.name} {file.size}" for file in files]
    sending = json.dumps([request.get_full_path(), fields], sort_keys=True)
    return salted_hmac(f"interlock.repeats.{purpose}", sending, algorithm="sha256").digest()


def _was_carried_out(request: HttpRequest, response: HttpResponse) -> bool:
    # A refused sign-in shows its form again, with status 200.
    return response.status_code < 400 and (request.user.is_authenticated or _redirects(response))


def _redirects(response: HttpResponse) -> bool:
    return response.has_header("Location") or response.has_header("HX-Redirect")


def _save_session(request: HttpRequest) -> None:
    """Ahead of the middleware, which a repeat may overtake."""
    if request.session.modified and not request.session.is_empty():
        with suppress(UpdateError):
            request.session.save()


def _answer_of(request: HttpRequest, response: HttpResponse) -> Answer:
    toasts = []
    if _redirects(response):
        waiting = messages.get_messages(request)
        toasts = [str(toast) for toast in waiting]
        # Reading them must not count as showing them.
        waiting.used = False  # type: ignore[union-attr]
    return Answer(
        status=response.status_code,
        headers=dict(response.items()),
        text=response.text,
        toasts=toasts,
        person_id=request.user.pk,
        session_before=request.COOKIES.get(settings.SESSION_COOKIE_NAME),
        session_after=request.session.session_key,
    )


def _repeat(request: HttpRequest, answer: Answer, *, is_fresh: bool) -> HttpResponse:
    key = request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    # Signing in and changing a password replace the session. A browser that has dropped the first
    # answer has not got the new one.
    takes_over = is_fresh and key == answer.session_before and key != answer.session_after
    request.session = SessionStore(answer.session_after if takes_over else key)
    is_same_person = get_user(request).pk == answer.person_id
    if not is_same_person or (answer.text and not is_fresh):
        raise Conflict("This form has already been carried out. Reload the page to send it anew.")
    if takes_over:
        request.session.modified = True
        rotate_token(request)
    for toast in answer.toasts:
        messages.success(request, toast)
    return HttpResponse(answer.text, status=answer.status, headers=answer.headers)
