"""Blocked threads of agents that run elsewhere."""

from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Body, Query, Router, Schema
from pydantic import AwareDatetime, BaseModel, Field

from interlock.api import shapes
from interlock.api.base import Authenticated, answers, page
from interlock.database import paging
from interlock.models import Thread
from interlock.runs import blocks, elsewhere, outside_runs

router = Router(tags=["Runs"])


class Release(BaseModel, extra="forbid"):
    blocked_at: AwareDatetime | None = Field(None, description="The block's, as you read it.")


class ThreadOut(Schema):
    thread_id: UUID = Field(validation_alias="pk")
    agent: str
    name: str | None = Field(description="Its caller's own text. Null once it is pruned.")
    blocked_at: datetime | None

    @staticmethod
    def resolve_name(thread: Thread) -> str | None:
        return elsewhere.name_of(thread)


class BlockOut(ThreadOut):
    run_id: UUID | None = Field(description="The run whose cancel or failure has blocked it.")


class BlockList(shapes.Listing):
    items: list[BlockOut]


@router.get("/blocks", response=answers(BlockList))
def list_blocked_threads(
    request: Authenticated, query: Query[shapes.Paging], agent: str = ""
) -> paging.Page[Any]:
    return page(blocks.list_blocked(request.auth, agent=agent), query)


@router.post("/threads/{id}/unblock", response=answers(ThreadOut))
def unblock_thread(request: Authenticated, id: UUID, body: Body[Release | None] = None) -> Thread:
    """Its next new call begins a new run. Refused calls stay refused. It may be repeated."""
    return outside_runs.release(
        person=request.auth, thread_id=id, shown=body.blocked_at if body else None
    )
