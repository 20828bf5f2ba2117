"""The audit table: search, charts, one call's evidence, verifying and exporting."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import reverse
from django.utils.text import get_text_list
from django.views.decorators.http import require_POST, require_safe

from interlock.audit import charts, exporting, search, verifying
from interlock.database import paging
from interlock.models import AuditEntry, Person, Verification
from interlock.protocol import values
from interlock.protocol.decisions import DecisionType
from interlock.protocol.errors import Invalid
from interlock.protocol.origins import Via
from interlock.protocol.states import Owner
from interlock.protocol.values import Json
from interlock.serving import downloads
from interlock.web import pages
from interlock.web.presenters import diffs, timeline_steps

_WAYS: dict[str, str] = {
    Via.WEB: "The console's pages",
    Via.API: "The API",
    Via.LANGGRAPH: "The Agent Server API",
    Via.CLI: "The command line",
    Via.SCHEDULE: "A schedule",
}


def _filters(params: Mapping[str, str]) -> search.Filters:
    return search.Filters(**pages.filters_in(params, *search.FILTER_NAMES))


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    filters, cursor = _filters(request.GET.dict()), request.GET.get("cursor")
    search.require_auditor(person)
    context: dict[str, Any] = {
        "filters": filters.given,
        "query": urlencode(filters.given),
        "choices": {
            "action": timeline_steps.ACTIONS,
            "decision": list(DecisionType),
            "owner": list(Owner),
        },
    }
    try:
        found = search.list_entries(person, filters)
        page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    except Invalid as error:
        context |= _chain(person) | {"problems": error.fields}
        return pages.show(request, person, "audit/index.html", context, status=422)
    if damaged := next((entry for entry in reversed(page.items) if entry.damage), None):
        verifying.note_damage(damaged.seq, damaged.damage)
    context |= _chain(person) | {
        "rows": [
            (entry, timeline_steps.headline(entry), timeline_steps.remark(entry))
            for entry in page.items
        ],
        "pager": pages.pager(filters.given, cursor, page.next_cursor),
        "charts": None if cursor else _charts(charts.figures(found)),
    }
    return pages.show(request, person, "audit/index.html", context)


def _chain(person: Person) -> dict[str, Verification | None]:
    checks = search.verifications(person)
    return {
        "broken": next((check for check in checks if check.problem), None),
        "verified": next((check for check in checks if check.whole), None),
        "sealed": next((check for check in checks if not check.whole), None),
    }


def _charts(found: charts.Figures) -> dict[str, Any] | None:
    total = sum(count for _, count in found.per_day)
    if not (total or found.by_tool):
        return None
    return {
        "figures": found,
        "total": total,
        "is_cut": total >= charts.MOST,
        "busiest_day": max(count for _, count in found.per_day),
        "most_changed": max((sum(counts) for _, *counts in found.by_tool), default=1),
    }


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person, seq: int) -> HttpResponse:
    entry = search.get_entry(person, seq)
    if damage := search.damage_of(entry):
        verifying.note_damage(entry.seq, damage)
    related = search.evidence(entry)
    search.fill_in_arguments(related)
    proposed, approved = _first(related, "proposed_args"), _first(related, "approved_args")
    proposing = ("policy.", "call.")
    proposed = proposed or _first([e for e in related if e.action.startswith(proposing)], "args")
    endings = ("effect.", "call.", "policy.denied", "review.expired")
    outcomes = [each for each in related if each.action.startswith(endings)]
    token = search.token_used(entry)
    way = _WAYS.get(str(entry.facts.get("via")))
    shown_apart = {
        "proposed_args": related,
        "approved_args": related,
        "via": way,
        "token_id": token,
    }
    edits = [each for each in related if each.decision_made == DecisionType.EDIT]
    context = {
        "entry": entry,
        "headline": timeline_steps.headline(entry),
        "damage": damage,
        "broken": _chain(person)["broken"],
        "way": way,
        "token": token,
        "editors": get_text_list(list(dict.fromkeys(str(each.actor) for each in edits)), "and"),
        "related": [
            (each, timeline_steps.headline(each), timeline_steps.remark(each)) for each in related
        ],
        "proposed": proposed,
        "changes": _changes(proposed, approved),
        "executed": _first([e for e in related if e.action == "effect.started"], "args"),
        "outcome": timeline_steps.headline(outcomes[-1]) if outcomes else "",
        "rest": {
            k: v
            for k, v in _members(entry).items()
            if v not in (None, "") and not shown_apart.get(k)
        },
    }
    return pages.show(request, person, "audit/show.html", context)


def _members(entry: AuditEntry) -> dict[str, Json]:
    if isinstance(entry.detail, dict):
        return entry.facts
    return {"unreadable": values.canonical(values.plain(entry.detail))}


def _changes(proposed: Json, approved: Json) -> list[diffs.Change]:
    comparable = isinstance(proposed, dict) and isinstance(approved, dict)
    return diffs.changes(proposed, approved) if comparable else []


def _first(entries: list[AuditEntry], name: str) -> Any:
    return next((e.facts[name] for e in entries if e.facts.get(name) is not None), None)


@require_POST
@pages.signed_in
def verify(request: HttpRequest, person: Person) -> HttpResponse:
    search.require_auditor(person)
    if not (found := verifying.verify()).problem:
        messages.success(request, f"All {found.entries:,} entries hold.")
    return pages.go(request, reverse("audit"))


@require_POST
@pages.signed_in
def export(request: HttpRequest, person: Person) -> HttpResponseBase:
    """A POST, since it writes an entry. The filters are the page's own, in the address."""
    format = request.POST.get("format", "")
    if format not in downloads.FORMATS:
        raise Invalid(f"Choose a format from: {', '.join(downloads.FORMATS)}.")
    lines = exporting.export(person=person, filters=_filters(request.GET.dict()), format=format)
    return downloads.of_audit(lines, format)
