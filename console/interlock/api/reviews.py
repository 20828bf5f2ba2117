"""Reviews, and deciding them."""

from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from ninja import Body, Query, Router, Schema
from pydantic import BaseModel, Field

from interlock.api import shapes
from interlock.api.base import Authenticated, answers, outcomes, page
from interlock.api.idempotency import IdempotencyKey, once
from interlock.database import paging
from interlock.governance.discussions import handovers
from interlock.governance.reviews import review_list
from interlock.governance.reviews.deciding import decide, decide_each
from interlock.governance.rules import rulebooks
from interlock.models import Preview, Review, Vote
from interlock.protocol.states import ReviewKind, ReviewStatus
from interlock.runs import elsewhere

router = Router(tags=["Reviews"])


class NewGrant(BaseModel, extra="forbid"):
    pinned: list[str] | None = Field(None, description="The arguments that must stay equal.")
    uses: int | None = Field(None, strict=True, description="The most calls that it covers.")
    expires_after: Any = Field(None, description="An hour by default.", examples=["30m"])


class NewDecision(BaseModel, extra="forbid"):
    type: str = Field(description="One of the review's `allowed`.", examples=["approve"])
    args: dict[str, Any] | None = Field(None, description="To edit: all of the call's arguments.")
    message: str | None = Field(None, description="A reason, or the text that answers a call.")
    value: Any = Field(None, description="To respond to a question: any JSON.")
    note: str | None = Field(None, description="For the record. The model does not get it.")
    grant: NewGrant | None = Field(None, description="To approve later calls of the run too.")
    version: int = Field(1, strict=True, description="The version of the review that you read.")


class Decisions(BaseModel, extra="forbid"):
    review_ids: list[UUID] = Field(max_length=1000)
    type: str = Field(examples=["did_not_happen"])
    message: str | None = None
    note: str | None = None


class TermsOut(Schema):
    name: str = Field(validation_alias="rule")
    approvals: int
    groups: list[str] = Field(description="Empty means any reviewer.")
    allow_requester: bool
    require_reason: bool
    allow_grants: bool
    votes: list[str] = Field(description="Who has approved this version.")


class VoteOut(Schema):
    voter: str = Field(validation_alias="person.username")
    version: int = Field(description="A vote on an earlier version no longer counts.")
    edited: bool = Field(description="Whether the voter changed the arguments.")
    message: str = Field(description="The voter's reason.")
    created_at: datetime


class PreviewOut(Schema):
    value: Any = Field(description="What the tool's `preview` function returned.")
    problem: str = Field(description="Why that function failed.")
    created_at: datetime


class PreviewAnswer(Schema):
    preview: PreviewOut | None


class ReviewElsewhere(Schema):
    door: str = Field(description="`api` or `mcp`.")
    server: str | None = Field(description="The MCP server.")
    thread: str | None = Field(description="Its caller's own text.")
    context: Any = Field(description="What its caller says, which nobody has checked.")
    redefined: bool = Field(description="The tool has changed since an earlier approval.")
    lapses_at: datetime | None = Field(description="Set while an approval waits for its caller.")


class ReviewOut(Schema):
    id: UUID
    run_id: UUID
    kind: ReviewKind
    status: ReviewStatus
    version: int
    tool: str | None
    args: Any = Field(validation_alias="open_args", description="With an edit that awaits votes.")
    value: Any
    allowed: list[str]
    repeat_of: UUID | None = Field(validation_alias="repeat_of_id")
    effect_id: UUID | None = Field(description="The effect that an `unknown_outcome` is about.")
    description: str
    decision: str | None = Field(description="`edit` if edited arguments were approved.")
    decided_by: str | None = Field(description="Who closed it, which need not be its editor.")
    edited_by: str | None = Field(description="Who last changed the arguments.")
    approved_args: Any = Field(description="What may run. Null unless a call was approved.")
    message: str | None = Field(description="The reason or the answer that closed it.")
    rules: list[TermsOut] = Field(description="Each must be met.")
    votes: list[VoteOut] = Field(description="Under its rules, on any version, oldest first.")
    rule_error: str = Field(description="Why a rule's condition could not be evaluated.")
    over_limit: str = Field(description="What a rule's limit allows, and what has been used.")
    grant_id: UUID | None = Field(description="The grant of `decided_by` that approved it.")
    handed_to: str | None = Field(description="Who is looking after it, while it is pending.")
    elsewhere: ReviewElsewhere | None = Field(description="Null for an agent that Interlock hosts.")
    expires_at: datetime | None
    created_at: datetime

    @staticmethod
    def resolve_elsewhere(review: Review) -> dict[str, Any] | None:
        # A list has read the calls of all its reviews.
        calls = vars(review).get("calls") or elsewhere.calls_of([review])
        if (call := calls.get(review.pk)) is None:
            return None
        return {
            "door": elsewhere.door_of(call.server),
            "server": call.server or None,
            "thread": elsewhere.name_of(call.run.thread),
            "context": call.context,
            "redefined": elsewhere.is_redefined(call, review),
            "lapses_at": elsewhere.lapses_at(call, review),
        }

    @staticmethod
    def resolve_rules(review: Review) -> list[dict[str, Any]]:
        cast = review_list.current_votes(review) if review.terms else []
        return [
            vars(terms)
            | {"groups": terms.groups, "votes": [vote.person.username for vote in votes]}
            for terms, votes in rulebooks.tally(review, cast)
        ]

    @staticmethod
    def resolve_votes(review: Review) -> list[Vote]:
        return review_list.all_votes(review) if review.terms else []

    @staticmethod
    def resolve_handed_to(review: Review) -> str | None:
        return handovers.holder_name(review) or None

    @staticmethod
    def resolve_tool(review: Review) -> str | None:
        return review.tool or None

    @staticmethod
    def resolve_decision(review: Review) -> str | None:
        return review.decision_type or None

    @staticmethod
    def resolve_approved_args(review: Review) -> Any:
        decision = review.decision
        return review.approved_args if decision and decision.lets_it_run else None

    @staticmethod
    def resolve_message(review: Review) -> str | None:
        return review.decision_message or None

    @staticmethod
    def resolve_decided_by(review: Review) -> str | None:
        return review.closed_by if review.decision_type else None


class ReviewList(shapes.Listing):
    items: list[ReviewOut]


@router.get("/reviews", response=answers(ReviewList))
def list_reviews(
    request: Authenticated,
    query: Query[shapes.Paging],
    run: UUID | None = None,
    status: ReviewStatus | None = None,
    kind: ReviewKind | None = None,
    agent: str | None = None,
    tool: str | None = None,
    mine: bool = False,
) -> paging.Page[Any]:
    """With `mine=true`, only the pending ones that you have taken or been handed."""
    found = page(
        review_list.list_reviews(
            request.auth, run=run, status=status, kind=kind, agent=agent, tool=tool, mine=mine
        ),
        query,
    )
    calls = elsewhere.calls_of(found.items)
    for review in found.items:
        review.calls = calls
    return found


@router.get("/reviews/{id}", response=answers(ReviewOut))
def get_review(request: Authenticated, id: UUID) -> Review:
    return review_list.get_review(request.auth, id)


@router.get("/reviews/{id}/preview", response=answers(PreviewAnswer))
def get_preview(request: Authenticated, id: UUID) -> dict[str, Preview | None]:
    """What the call would change, with the arguments that the agent proposed."""
    return {"preview": review_list.get_preview(request.auth, id)}


@router.post("/reviews/{id}/decision", response=answers(ReviewOut))
def decide_review(
    request: Authenticated, id: UUID, body: Body[NewDecision], key: IdempotencyKey = None
) -> HttpResponse:
    """Of two decisions at once, one wins. The other gets 409, naming the winner."""
    sent = {name: getattr(body, name) for name in body.model_fields_set - {"version"}}
    if body.grant:
        sent["grant"] = body.grant.model_dump()
    act = partial(decide, person=request.auth, review_id=id, body=sent, version=body.version)
    return once(request, key, act, ReviewOut)


@router.post("/decisions", response=answers(shapes.Outcomes))
def decide_reviews(
    request: Authenticated, body: Body[Decisions], key: IdempotencyKey = None
) -> HttpResponse:
    """The same decision for each review. Each stands or fails alone."""
    sent = {"type": body.type, "message": body.message, "note": body.note}
    act = partial(decide_each, person=request.auth, review_ids=body.review_ids, body=sent)
    return once(request, key, lambda: outcomes(act()), shapes.Outcomes, atomic=False)
