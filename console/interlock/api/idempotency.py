"""The `Idempotency-Key` header."""

from collections.abc import Callable
from typing import Annotated

from django.http import HttpResponse
from ninja import Schema
from ninja.params.functions import Header

from interlock.accounts import access
from interlock.api.base import Authenticated, api
from interlock.idempotency import api_requests
from interlock.protocol import values

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias=api_requests.HEADER, description="A repeat within 24 hours gets the first answer."
    ),
]


def once(
    request: Authenticated,
    key: str | None,
    action: Callable[[], object],
    shape: type[Schema],
    status: int = 200,
    *,
    atomic: bool = True,
) -> HttpResponse:
    def respond() -> HttpResponse:
        return api.create_response(request, shape.from_orm(action()).model_dump(), status=status)

    if key is None:
        return respond()
    access.require_entry(request.auth)
    asked = [request.path, values.parse(request.body)]
    receipt, is_old = api_requests.once(
        request.auth, key, asked, lambda: (status, respond().content), atomic=atomic
    )
    return HttpResponse(
        bytes(receipt.body),
        status=receipt.status,
        content_type=api.get_content_type(),
        headers={"Idempotent-Replayed": "true"} if is_old else {},
    )
