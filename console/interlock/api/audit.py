"""The audit trail."""

from typing import Any, Literal

from django.http import StreamingHttpResponse
from ninja import Query, Router

from interlock.actions import trail
from interlock.api import shapes
from interlock.api.base import Authenticated, answers, page
from interlock.database import paging
from interlock.models import Verification
from interlock.queries import audit
from interlock.serving import downloads

router = Router(tags=["Audit"])


@router.get("/audit", response=answers(shapes.EntryList))
def list_audit_entries(
    request: Authenticated, query: Query[shapes.Paging], filters: Query[shapes.AuditFilters]
) -> paging.Page[Any]:
    return page(audit.list_entries(request.auth, audit.Filters(**dict(filters))), query)


@router.get("/audit/{int:seq}/evidence", response=answers(shapes.EntryList))
def list_evidence(request: Authenticated, seq: int) -> paging.Page[Any]:
    """Every entry of its run about the same tool call or question."""
    return paging.Page(audit.evidence(audit.get_entry(request.auth, seq)), None)


@router.post("/audit/verify", response=answers(shapes.VerificationOut))
def verify_audit_trail(request: Authenticated) -> Verification:
    audit.require_auditor(request.auth)
    return trail.verify()


@router.get("/audit/export")
def export_audit_trail(
    request: Authenticated,
    filters: Query[shapes.AuditFilters],
    format: Literal["jsonl", "csv"] = "jsonl",
) -> StreamingHttpResponse:
    """The export is itself recorded in the trail."""
    lines = trail.export(person=request.auth, filters=audit.Filters(**dict(filters)), format=format)
    return downloads.of_audit(lines, format)
