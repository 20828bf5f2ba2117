"""Comments on a review, and handing it to a colleague."""

from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from ninja import Body, Query, Router, Schema
from pydantic import BaseModel, Field

from interlock.api import shapes
from interlock.api.base import Authenticated, answers, page
from interlock.api.idempotency import IdempotencyKey, once
from interlock.api.reviews import ReviewOut
from interlock.database import paging
from interlock.governance.discussions import comments, handovers
from interlock.models import Comment, Review

router = Router(tags=["Reviews"])


class NewComment(BaseModel, extra="forbid"):
    text: str


class CommentOut(Schema):
    id: UUID
    review_id: UUID
    author: str
    text: str
    decision: str | None = Field(description="For a note: the decision or vote that it came with.")
    created_at: datetime

    @staticmethod
    def resolve_decision(comment: Comment) -> str | None:
        return comment.decision or None


class CommentList(shapes.Listing):
    items: list[CommentOut]


class NewHandover(BaseModel, extra="forbid"):
    to: str | None = Field(min_length=1, description="A user name. Null gives it back.")
    handed_to: str | None = Field(
        None, description="The review's `handed_to`, as you read it. If it differs, you get 409."
    )


class Deciders(Schema):
    items: list[str]


@router.get("/reviews/{id}/comments", response=answers(CommentList))
def list_comments(
    request: Authenticated, id: UUID, query: Query[shapes.Paging]
) -> paging.Page[Any]:
    """With the notes of its decisions."""
    return page(comments.list_comments(request.auth, id), query)


@router.post("/reviews/{id}/comments", response=answers(CommentOut, 201))
def add_comment(
    request: Authenticated, id: UUID, body: Body[NewComment], key: IdempotencyKey = None
) -> HttpResponse:
    """Everybody who may read the review reads it. The model does not."""
    act = partial(comments.add, person=request.auth, review_id=id, text=body.text)
    return once(request, key, act, CommentOut, 201)


@router.get("/reviews/{id}/deciders", response=answers(Deciders))
def list_deciders(request: Authenticated, id: UUID) -> dict[str, list[str]]:
    """Those who may decide it and have not voted."""
    return {"items": [each.username for each in handovers.candidates(request.auth, id)]}


@router.post("/reviews/{id}/handover", response=answers(ReviewOut))
def hand_over(request: Authenticated, id: UUID, body: Body[NewHandover]) -> Review:
    """It does not change who may decide. A repeat changes nothing."""
    seen = (body.handed_to or "") if "handed_to" in body.model_fields_set else None
    return handovers.hand_over(person=request.auth, review_id=id, to=body.to or "", seen=seen)
