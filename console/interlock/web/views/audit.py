"""The tables of decisions and of events: search, charts, verifying and exporting."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, TypeVar
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from interlock.audit import (
    background_checks,
    charts,
    decision_rows,
    decisions,
    erasures,
    exporting,
    headlines,
    search,
    verifying,
)
from interlock.database import paging
from interlock.models import AuditEntry, Person, Verification
from interlock.notifications.feeds import feed_list
from interlock.protocol.decisions import DecisionType
from interlock.protocol.errors import Invalid
from interlock.protocol.states import Owner
from interlock.serving import downloads
from interlock.web import pages
from interlock.web.presenters import decision_words, timeline_steps

Chosen = TypeVar("Chosen", bound=search.Filters)
_OWNERS = {owner.value: owner.value for owner in Owner}
_SHOWN = {
    "reviews": "Reviews",
    "grants": "Calls under a grant",
    "rules": "Calls that a rule allowed",
    "all": "All of these",
}


def _table_of(params: Mapping[str, str]) -> str:
    """The page that sent these filters. Only that of decisions has `show`, and always sends it."""
    return "decisions" if params.get("show") else "audit"


def _filters(params: Mapping[str, str]) -> search.Filters:
    if _table_of(params) == "decisions":
        return decisions.Filters(**pages.filters_in(params, "show", *search.FILTER_NAMES))
    return search.Filters(**pages.filters_in(params, *search.FILTER_NAMES))


@require_safe
@pages.signed_in
def decision_table(request: HttpRequest, person: Person) -> HttpResponse:
    filters = decisions.Filters(
        **pages.filters_in(request.GET.dict(), "show", *search.FILTER_NAMES)
    )

    def listed(entries: list[AuditEntry]) -> list[decision_words.Shown]:
        rows = decision_rows.of(entries)
        _note_damage(row.damaged for row in rows)
        return [decision_words.Shown(row) for row in rows]

    choices = {"show": _SHOWN, "decision": decisions.VERDICTS, "owner": _OWNERS}
    return _show(
        request, person, "audit/decisions.html", filters, choices, listed, charts.of_decisions
    )


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    filters = search.Filters(**pages.filters_in(request.GET.dict(), *search.FILTER_NAMES))

    def listed(entries: list[AuditEntry]) -> list[tuple[AuditEntry, str, str]]:
        erasures.prefetch(entries)
        _note_damage(entry for entry in entries if entry.damage)
        return timeline_steps.worded(entries)

    choices = {
        "action": {action: action for action in headlines.ACTIONS},
        "decision": {each.value: decisions.VERDICTS[each] for each in DecisionType},
        "owner": _OWNERS,
    }
    return _show(request, person, "audit/index.html", filters, choices, listed, charts.of_events)


def _show(
    request: HttpRequest,
    person: Person,
    template: str,
    filters: Chosen,
    choices: Mapping[str, Mapping[str, str]],
    listed: Callable[[list[AuditEntry]], Sequence[object]],
    charted: Callable[[Chosen], object],
) -> HttpResponse:
    search.require_auditor(person)
    cursor, status = request.GET.get("cursor"), 200
    context: dict[str, Any] = {
        "filters": filters.given,
        "is_filtered": filters != type(filters)(),
        "choices": choices,
        "suggestions": search.names_on_record(),
        "days": [name for name in ("since", "until") if _suits_date_field(getattr(filters, name))],
        "zone": timezone.get_current_timezone_name(),
        "lags": [lag for lag in feed_list.lags(person) if not lag.feed.is_traces],
    }
    try:
        found = filters.apply()
        page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    except Invalid as error:
        context["problems"], status = error.fields, 422
    else:
        context["rows"] = listed(page.items)
        context["pager"] = pages.pager(filters.given, cursor, page.next_cursor)
        context["charts"] = charted(filters) if page.items and not cursor else None
    params = {"page": "verifying", **filters.given}
    context |= live_chain(person, params).context
    socket = params if context["check"] and context["check"].is_alive else None
    return pages.show(request, person, template, context, socket=socket, status=status)


def _suits_date_field(text: str) -> bool:
    """Such a field would drop any other text, and with it the filter."""
    try:
        return not text or date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _note_damage(entries: Iterable[AuditEntry | None]) -> None:
    if first := min(filter(None, entries), key=lambda entry: entry.seq, default=None):
        verifying.note_damage(first.seq, first.damage)


def live_chain(person: Person, params: Mapping[str, str]) -> pages.Live:
    # The check first: once it is gone, its result is there.
    check = background_checks.progress()
    context = _chain(person) | {"check": check, "query": urlencode(_filters(params).given)}
    return pages.Live("audit/chain.html", context | {"tab": _table_of(params)})


def _chain(person: Person) -> dict[str, Verification | None]:
    checks = search.verifications(person)
    return {
        "broken": next((check for check in checks if check.problem), None),
        "verified": next((check for check in checks if check.whole), None),
        "sealed": next((check for check in checks if not check.whole), None),
    }


@require_POST
@pages.signed_in
def verify(request: HttpRequest, person: Person) -> HttpResponse:
    search.require_auditor(person)
    if (found := background_checks.begin()) and not found.problem:
        messages.success(request, f"All {found.entries:,} entries hold.")
    given = _filters(request.GET.dict()).given
    return pages.go(request, f"{reverse(_table_of(given))}?{urlencode(given)}".rstrip("?"))


@require_POST
@pages.signed_in
def export(request: HttpRequest, person: Person) -> HttpResponseBase:
    """A POST, since it writes an entry. The filters are the page's own, in the address."""
    format = request.POST.get("format", "")
    if format not in downloads.FORMATS:
        raise Invalid(f"Choose a format from: {', '.join(downloads.FORMATS)}.")
    lines = exporting.export(person=person, filters=_filters(request.GET.dict()), format=format)
    return downloads.of_audit(lines, format)
