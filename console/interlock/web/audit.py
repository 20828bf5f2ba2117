"""The audit table: search, charts, one call's evidence, verifying and exporting."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock import downloads
from interlock.actions import trail
from interlock.models import AuditEntry, Person
from interlock.protocol.decisions import DecisionType
from interlock.protocol.errors import Invalid
from interlock.protocol.states import Owner
from interlock.queries import audit, figures, paging
from interlock.web import diffs, pages, steps


def _filters(params: Mapping[str, str]) -> audit.Filters:
    return audit.Filters(**pages.filters_in(params, *audit.FILTER_NAMES))


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    filters, cursor = _filters(request.GET.dict()), request.GET.get("cursor")
    checks = audit.verifications(person)
    context: dict[str, Any] = {
        "filters": filters.given,
        "query": urlencode(filters.given),
        "choices": {"action": steps.ACTIONS, "decision": list(DecisionType), "owner": list(Owner)},
        "broken": next((check for check in checks if check.problem), None),
        "verified": next((check for check in checks if check.whole), None),
        "sealed": next((check for check in checks if not check.whole), None),
    }
    try:
        found = audit.list_entries(person, filters)
        page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    except Invalid as error:
        return pages.show(
            request, person, "audit/index.html", context | {"problems": error.fields}, status=422
        )
    context |= {
        "rows": [(entry, steps.headline(entry), steps.remark(entry)) for entry in page.items],
        "pager": pages.pager(filters.given, cursor, page.next_cursor),
        "charts": None if cursor else _charts(figures.figures(found)),
    }
    return pages.show(request, person, "audit/index.html", context)


def _charts(found: figures.Figures) -> dict[str, Any] | None:
    total = sum(count for _, count in found.per_day)
    if not total:
        return None
    return {
        "figures": found,
        "total": total,
        "is_cut": total >= figures.MOST,
        "busiest_day": max(count for _, count in found.per_day),
        "most_changed": max((sum(counts) for _, *counts in found.by_tool), default=1),
    }


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person, seq: int) -> HttpResponse:
    entry = audit.get_entry(person, seq)
    related = audit.evidence(entry)
    audit.fill_in_arguments(related)
    proposed, approved = _first(related, "proposed_args"), _first(related, "approved_args")
    proposed = proposed or _first([e for e in related if e.action.startswith("policy.")], "args")
    endings = ("effect.", "call.", "policy.denied", "review.expired")
    outcomes = [each for each in related if each.action.startswith(endings)]
    shown_above = ("proposed_args", "approved_args")
    context = {
        "entry": entry,
        "headline": steps.headline(entry),
        "related": [(each, steps.headline(each), steps.remark(each)) for each in related],
        "proposed": proposed,
        "changes": diffs.changes(proposed, approved) if None not in (proposed, approved) else [],
        "executed": _first([e for e in related if e.action == "effect.started"], "args"),
        "outcome": steps.headline(outcomes[-1]) if outcomes else "",
        "rest": {
            k: v
            for k, v in entry.detail.items()
            if v not in (None, "") and not (related and k in shown_above)
        },
    }
    return pages.show(request, person, "audit/show.html", context)


def _first(entries: list[AuditEntry], name: str) -> Any:
    return next((e.detail[name] for e in entries if e.detail.get(name) is not None), None)


@require_POST
@pages.signed_in
def verify(request: HttpRequest, person: Person) -> HttpResponse:
    audit.require_auditor(person)
    if not (found := trail.verify()).problem:
        messages.success(request, f"All {found.entries:,} entries hold.")
    return pages.go(request, reverse("audit"))


@require_POST
@pages.signed_in
def export(request: HttpRequest, person: Person) -> HttpResponseBase:
    """A POST, since it writes an entry. The filters are the page's own, in the address."""
    format = request.POST.get("format", "")
    if format not in downloads.FORMATS:
        raise Invalid(f"Choose a format from: {', '.join(downloads.FORMATS)}.")
    lines = trail.export(person=person, filters=_filters(request.GET.dict()), format=format)
    return downloads.of_audit(lines, format)
