"""Tokens, body parsing and errors, for every route."""

import functools
from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from django.core.exceptions import RequestDataTooBig
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.parser import Parser
from ninja.security import APIKeyHeader, HttpBearer

from interlock.api import shapes
from interlock.database import paging
from interlock.models import Person
from interlock.protocol import origins
from interlock.protocol.errors import Invalid, Refusal, TooLarge
from interlock.serving import sizes, tokens


class Authenticated(HttpRequest):
    auth: Person


def _with_origin(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    @functools.wraps(view)
    def declared(request: HttpRequest, **ids: Any) -> HttpResponseBase:
        is_command = request.headers.get("user-agent") == origins.CLI_USER_AGENT
        with origins.through(origins.Via.CLI if is_command else origins.Via.API):
            return view(request, **ids)

    return declared


class _TokenOwner:
    def authenticate(self, request: HttpRequest, _: str | None) -> Person | None:
        token = tokens.of_person(request)
        if token is None:
            return None
        origins.note_token(token.pk)
        return token.person


# These two only name the headers in the OpenAPI document.
class _Bearer(_TokenOwner, HttpBearer):
    pass


class _ApiKey(_TokenOwner, APIKeyHeader):
    param_name = "x-api-key"


class _StrictJson(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        body = sizes.parsed(request)
        if not isinstance(body, dict):
            raise Invalid("The body must be a JSON object.")
        return body


api = NinjaAPI(
    title="Interlock API",
    version="1",
    description="Get a token with `interlock token create NAME`. Lists are oldest first.",
    auth=[_Bearer(), _ApiKey()],
    parser=_StrictJson(),
    docs=Swagger(settings={"validatorUrl": None}),
)
api.add_decorator(_with_origin, mode="view")


def _error(request: HttpRequest, status: int, detail: str, **more: object) -> HttpResponse:
    return api.create_response(request, {"detail": detail, "fields": {}, **more}, status=status)


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, error: Refusal) -> HttpResponse:
    response = _error(request, error.status, error.message, fields=error.fields)
    for name, value in error.headers.items():
        response[name] = value
    return response


@api.exception_handler(AuthenticationError)
def _no_token(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    detail = (
        "No valid token. Send `Authorization: Bearer TOKEN`; `interlock token create` makes one."
    )
    response = _error(request, 401, detail)
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(HttpError)
def _unparsed(request: HttpRequest, error: HttpError) -> HttpResponse:
    """Ninja wraps what a parser raises in a 400 that names no cause."""
    if isinstance(error.__cause__, Refusal):
        return _refused(request, error.__cause__)
    return _error(request, error.status_code, str(error))


@api.exception_handler(RequestDataTooBig)
def _too_large(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    return _refused(request, TooLarge())


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    fields = {}
    for problem in error.errors:
        # A location starts with the source and, for a body, the route's name for it.
        place = [str(part) for part in problem["loc"][2 if problem["loc"][0] == "body" else 1 :]]
        fields[".".join(place) or "body"] = f"{problem['msg']}."
    return _refused(request, Invalid.at(fields))


_ERRORS = frozenset({401, 403, 404, 409, 413, 422, 429})


def answers(shape: type, status: int = 200) -> dict[Any, type]:
    return {status: shape, _ERRORS: shapes.Error}


def page(rows: QuerySet[Any], wanted: shapes.Paging) -> paging.Page[Any]:
    return paging.page(rows, cursor=wanted.cursor, limit=wanted.limit)


def outcomes(found: Mapping[UUID, object]) -> dict[str, Any]:
    return {
        "items": [
            {"id": id, "status": outcome.status, "detail": outcome.message}
            if isinstance(outcome, Refusal)
            else {"id": id, "status": 200, "detail": None}
            for id, outcome in found.items()
        ]
    }
