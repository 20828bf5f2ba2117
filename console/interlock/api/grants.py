"""Grants. One is given with a decision."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.utils import timezone
from ninja import Query, Router, Schema
from pydantic import Field

from interlock.api import shapes
from interlock.api.base import Authenticated, answers, page
from interlock.database import paging
from interlock.governance.grants import grant_list, granting
from interlock.models import Grant

router = Router(tags=["Grants"])


class GrantOut(Schema):
    id: UUID
    run_id: UUID
    review_id: UUID = Field(description="The approval that it came with.")
    tool: str
    granted_by: str = Field(validation_alias="granter.username")
    pinned: list[str]
    pinned_args: dict[str, Any] = Field(description="What those arguments must be.")
    uses: int | None = Field(description="How many calls it may cover. Null for any number.")
    used: int
    status: Literal["active", "spent", "expired", "revoked", "ended"]
    revoked_by: str | None
    expires_at: datetime
    created_at: datetime

    @staticmethod
    def resolve_status(grant: Grant) -> str:
        return grant.status_at(timezone.now())

    @staticmethod
    def resolve_revoked_by(grant: Grant) -> str | None:
        return grant.revoked_by or None


class GrantList(shapes.Listing):
    items: list[GrantOut]


@router.get("/grants", response=answers(GrantList))
def list_grants(
    request: Authenticated,
    query: Query[shapes.Paging],
    run: UUID | None = None,
    active: bool = False,
) -> paging.Page[Any]:
    return page(grant_list.list_grants(request.auth, run=run, active=active), query)


@router.post("/grants/{id}/revoke", response=answers(GrantOut))
def revoke_grant(request: Authenticated, id: UUID) -> Grant:
    """A repeat changes nothing."""
    return granting.revoke(person=request.auth, grant_id=id)
