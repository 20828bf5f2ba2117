"""The audit trail, and the decisions in it."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.http import StreamingHttpResponse
from ninja import Field, Query, Router, Schema

from interlock.api import reviews, shapes
from interlock.api.base import Authenticated, answers, page
from interlock.audit import background_checks, decision_rows, decisions, erasures, exporting, search
from interlock.database import paging
from interlock.models import Verification
from interlock.serving import downloads

router = Router(tags=["Audit"])


class DecisionFilters(shapes.AuditFilters):
    q: str = Field("", description="Words that the decision's row has.")
    actor: str = Field("", description="Somebody who closed the review, or voted on it.")
    decision: str = Field("", examples=list(decisions.VERDICTS))
    show: Literal["reviews", "grants", "rules", "all"] = Field(
        "reviews", description="Closed reviews, or calls that a grant or a rule let through."
    )


class DecisionOut(Schema):
    seq: int = Field(validation_alias="entry.seq", description="The entry that closed it.")
    at: datetime = Field(validation_alias="entry.at")
    review_id: str | None = Field(description="Null for a call that a rule allowed.")
    run_id: UUID | None = Field(validation_alias="entry.run_id")
    agent: str = Field(validation_alias="entry.agent")
    tool: str = Field(validation_alias="entry.tool")
    kind: str
    decision: str = Field(examples=list(decisions.VERDICTS))
    actor: str | None = Field(validation_alias="entry.actor", description="Who closed it.")
    proposed_args: Any
    approved_args: Any = Field(description="Null unless the call was let run.")
    edited_args: Any = Field(description="After the last edit, also one that never ran.")
    edited_by: str | None
    approvers: list[str] = Field(description="In the order of voting.")
    rules: list[str]
    message: str
    question: Any = Field(description="What the agent asked. Null for a tool call.")
    answer: Any
    outcome: str | None = Field(description="Its effect's status. Null if no tool started.")
    unused: decision_rows.Unused | None = Field(
        description="Why a call of an agent that runs elsewhere was let run, and has not started."
    )
    erased_by: int | None = Field(
        validation_alias="entry.erased_by", description="The entry that has erased its content."
    )
    damage: str = Field(description="Empty unless one of its entries differs from its own hash.")


class DecisionList(shapes.Listing):
    items: list[DecisionOut]


# On the router that has the POST of this address, since only one router can answer an address.
@reviews.router.get("/decisions", response=answers(DecisionList), tags=["Audit"])
def list_decisions(
    request: Authenticated, query: Query[shapes.Paging], filters: Query[DecisionFilters]
) -> dict[str, Any]:
    """One item for each closed review."""
    found = page(search.list_entries(request.auth, decisions.Filters(**dict(filters))), query)
    return {"items": decision_rows.of(found.items), "next_cursor": found.next_cursor}


@router.get("/decisions/export")
def export_decisions(
    request: Authenticated,
    filters: Query[DecisionFilters],
    format: Literal["jsonl", "csv"] = "jsonl",
) -> StreamingHttpResponse:
    """CSV has a row for each decision. JSON Lines has the entries that closed them, signed."""
    lines = exporting.export(
        person=request.auth, filters=decisions.Filters(**dict(filters)), format=format
    )
    return downloads.of_audit(lines, format)


@router.get("/audit", response=answers(shapes.EntryList))
def list_audit_entries(
    request: Authenticated, query: Query[shapes.Paging], filters: Query[shapes.AuditFilters]
) -> paging.Page[Any]:
    found = page(search.list_entries(request.auth, search.Filters(**dict(filters))), query)
    erasures.prefetch(found.items)
    return found


@router.get("/audit/{int:seq}/evidence", response=answers(shapes.EntryList))
def list_evidence(request: Authenticated, seq: int) -> paging.Page[Any]:
    """Every entry of its run about the same tool call or question."""
    entries = search.evidence(search.get_entry(request.auth, seq))
    erasures.prefetch(entries)
    return paging.Page(entries, None)


@router.post("/audit/verify", response=answers(shapes.VerificationOut))
def verify_audit_trail(request: Authenticated) -> Verification:
    """Answers once every entry has been checked. The Audit page shows the progress."""
    search.require_auditor(request.auth)
    return background_checks.result()


@router.get("/audit/export")
def export_audit_trail(
    request: Authenticated,
    filters: Query[shapes.AuditFilters],
    format: Literal["jsonl", "csv"] = "jsonl",
) -> StreamingHttpResponse:
    """The export is itself recorded in the trail."""
    lines = exporting.export(
        person=request.auth, filters=search.Filters(**dict(filters)), format=format
    )
    return downloads.of_audit(lines, format)
