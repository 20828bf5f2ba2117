"""Finds a request's API token. Both APIs, the metrics and the rate limit all ask here."""

from django.http import HttpRequest

from interlock.accounts import access, directory, token_uses
from interlock.models import Person, Token
from interlock.protocol import origins
from interlock.protocol.errors import Forbidden, SignedOut


class Expired(SignedOut):
    headers = {"WWW-Authenticate": 'Bearer error="invalid_token"'}


def offered(request: HttpRequest) -> list[str]:
    """From `Authorization: Bearer` and `x-api-key`, in that order.

    Either may hold somebody else's secret instead. A proxy may send its own in the first, and
    LangGraph's SDK fills the second from LANGSMITH_API_KEY by itself.
    """
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    secrets = (
        bearer.strip() if scheme.lower() == "bearer" else "",
        request.headers.get("x-api-key", ""),
    )
    return [secret for secret in secrets if secret.startswith(Token.PREFIX)]


def authenticate(request: HttpRequest) -> Token | None:
    """A person's or a service's. It raises if the only one that it knows has expired."""
    expired = None
    for secret in offered(request):
        token = directory.find_token(secret)
        if token and not token.is_expired:
            token_uses.note(token)
            return token
        expired = expired or token
    if expired:
        raise Expired(
            f"This token expired on {expired.expires_at:%Y-%m-%d at %H:%M} UTC. "
            "`interlock token create` makes a new one."
        )
    return None


def service_of(request: HttpRequest) -> Person:
    """For the call API and the gateway, which no person's token opens."""
    token = authenticate(request)
    if token is None:
        raise SignedOut(
            "No valid token. Send `Authorization: Bearer TOKEN`. `interlock service add NAME` "
            "adds a service, and `interlock token create NAME` makes its token."
        )
    if not token.person.is_service:
        raise Forbidden("This takes a service's token. `interlock service add NAME` adds one.")
    origins.note_token(token.pk)
    return token.person


def of_person(request: HttpRequest) -> Token | None:
    """For every route that is not a service's."""
    if token := authenticate(request):
        access.require_person(token.person)
    return token
