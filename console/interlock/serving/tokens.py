"""Finds a request's API token. Both APIs and the metrics all ask here."""

from django.http import HttpRequest

from interlock.accounts import directory
from interlock.models import Token


def authenticate(request: HttpRequest) -> Token | None:
    """From `Authorization: Bearer`, or else from `x-api-key`.

    In that order, because LangGraph's SDK fills `x-api-key` from LANGSMITH_API_KEY by itself.
    """
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    offered = (
        bearer.strip() if scheme.lower() == "bearer" else "",
        request.headers.get("x-api-key"),
    )
    for secret in offered:
        if secret and (token := directory.token_of(secret)):
            return token
    return None
