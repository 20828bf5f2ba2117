"""Erasure and legal holds."""

from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Query, Router, Schema
from pydantic import Field

from interlock.api import shapes
from interlock.api.base import Authenticated, answers, page
from interlock.database import paging
from interlock.models import LegalHold
from interlock.runs import erasure, holds

router = Router(tags=["Erasure"])


class ReasonIn(shapes.Reason):
    reason: str = Field(description="It stays on record, so keep personal data out of it.")


class ErasureOut(Schema):
    thread_id: UUID
    seq: int = Field(description="The number of the erasure's audit entry.")
    entries: int = Field(description="How many audit entries have lost their content.")


class HoldOut(Schema):
    thread_id: UUID
    placed_by: str | None = Field(description="Null for the command line.")
    reason: str
    created_at: datetime


class HoldList(shapes.Listing):
    items: list[HoldOut]


@router.post("/threads/{id}/erase", response=answers(ErasureOut))
def erase_thread(request: Authenticated, id: UUID, body: ReasonIn) -> dict[str, Any]:
    """It cannot be undone."""
    entry = erasure.erase(person=request.auth, thread_id=id, reason=body.reason)
    return {"thread_id": id, "seq": entry.seq, "entries": len(entry.facts["entries"])}


@router.get("/holds", response=answers(HoldList))
def list_holds(request: Authenticated, query: Query[shapes.Paging]) -> paging.Page[Any]:
    return page(holds.list_holds(request.auth), query)


@router.post("/threads/{id}/hold", response=answers(HoldOut))
def hold_thread(request: Authenticated, id: UUID, body: ReasonIn) -> LegalHold:
    return holds.place(person=request.auth, thread_id=id, reason=body.reason)


@router.post("/threads/{id}/release", response=answers(HoldOut))
def release_thread(request: Authenticated, id: UUID, body: ReasonIn) -> LegalHold:
    """Answers with the hold that has ended."""
    return holds.release(person=request.auth, thread_id=id, reason=body.reason)
