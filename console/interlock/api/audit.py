"""The audit trail."""

from typing import Any, Literal

from django.http import StreamingHttpResponse
from ninja import Query, Router

from interlock.api import shapes
from interlock.api.base import Authenticated, answers, page
from interlock.audit import exporting, search, verifying
from interlock.database import paging
from interlock.models import Verification
from interlock.serving import downloads

router = Router(tags=["Audit"])


@router.get("/audit", response=answers(shapes.EntryList))
def list_audit_entries(
    request: Authenticated, query: Query[shapes.Paging], filters: Query[shapes.AuditFilters]
) -> paging.Page[Any]:
    return page(search.list_entries(request.auth, search.Filters(**dict(filters))), query)


@router.get("/audit/{int:seq}/evidence", response=answers(shapes.EntryList))
def list_evidence(request: Authenticated, seq: int) -> paging.Page[Any]:
    """Every entry of its run about the same tool call or question."""
    return paging.Page(search.evidence(search.get_entry(request.auth, seq)), None)


@router.post("/audit/verify", response=answers(shapes.VerificationOut))
def verify_audit_trail(request: Authenticated) -> Verification:
    search.require_auditor(request.auth)
    return verifying.verify()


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
