"""Tokens, bodies and errors, for every route."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.csrf import csrf_exempt
from pydantic import BaseModel, ValidationError

from interlock.accounts import access
from interlock.models import Person, Token
from interlock.protocol import origins, values
from interlock.protocol.errors import Invalid, Refusal, SignedOut
from interlock.protocol.values import Json
from interlock.serving import sizes, tokens

Shape = TypeVar("Shape", bound=BaseModel)

_WHERE_TO_READ = "docs/agent-server.md lists what is supported."


class _NotAllowed(Refusal):
    status = 405


@dataclass(frozen=True)
class Call:
    request: HttpRequest
    token: Token

    @property
    def person(self) -> Person:
        return self.token.person

    def as_origin(self) -> AbstractContextManager[None]:
        """Has the audit entries of a block name this API and this token."""
        return origins.through(origins.Via.LANGGRAPH, self.token.pk)

    def body(self, shape: type[Shape]) -> Shape:
        given = sizes.parsed(self.request)
        if not isinstance(given, dict | None):
            raise Invalid("The body must be a JSON object.")
        # Clients send what they do not use as null, or leave it out.
        return _read(shape, {k: v for k, v in (given or {}).items() if v is not None})

    def query(self, shape: type[Shape]) -> Shape:
        given = {name: texts for name, texts in self.request.GET.lists() if any(texts)}
        return _read(shape, {k: v[0] if len(v) == 1 else v for k, v in given.items()})


def _read(shape: type[Shape], given: dict[str, Json]) -> Shape:
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        unsupported = f"Interlock does not support this. {_WHERE_TO_READ}"
        raise Invalid.at(
            {
                ".".join(map(str, each["loc"])): unsupported
                if each["type"] == "extra_forbidden"
                else f"{each['msg']}."
                for each in error.errors()
            }
        ) from None


def authenticate(request: HttpRequest) -> Token:
    if (token := tokens.of_person(request)) is None:
        raise SignedOut("No valid token. Pass one from `interlock token create` as the api_key.")
    access.require_entry(token.person)
    return token


def route(**views: Callable[..., Json]) -> Callable[..., HttpResponseBase]:
    """A view for each method. It gets the call and the path's ids, and returns what to send."""

    def serve(request: HttpRequest, **parts: Any) -> HttpResponseBase:
        try:
            call = Call(request, authenticate(request))
            if (view := views.get(request.method or "")) is None:
                error = _NotAllowed if views else _Unsupported
                raise error(
                    f"Interlock does not support {request.method} {request.path}. {_WHERE_TO_READ}"
                )
            with call.as_origin():
                answer = view(call, **{name: _part(name, text) for name, text in parts.items()})
        except Refusal as refusal:
            problem = {"detail": refusal.message, "fields": refusal.fields}
            return respond(problem, refusal.status, refusal.headers)
        return answer if isinstance(answer, HttpResponseBase) else respond(answer)

    return csrf_exempt(serve)


class _Unsupported(Refusal):
    status = 404


def _part(name: str, text: str) -> UUID | str:
    if name not in ("thread_id", "run_id"):
        return values.storable(text)
    try:
        return UUID(text)
    except ValueError:
        raise Invalid.at({name: "This must be a UUID."}) from None


def respond(value: Json, status: int = 200, headers: dict[str, str] | None = None) -> HttpResponse:
    return HttpResponse(encode(value), "application/json", status, headers=headers)


def encode(value: Json) -> bytes:
    """The Python SDK's parser refuses half a surrogate pair, even escaped."""
    return json.dumps(values.plain(value), ensure_ascii=False).encode(errors="replace")


def selected(item: dict[str, Json], names: list[str] | None) -> dict[str, Json]:
    if unknown := set(names or ()) - set(item):
        raise Invalid.at({"select": f"{min(unknown)!r} is not one of: {', '.join(item)}."})
    return {name: item[name] for name in names} if names else item
