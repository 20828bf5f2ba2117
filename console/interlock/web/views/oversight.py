"""The oversight report, the lists behind its figures, and its export."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from interlock.audit import search
from interlock.audit.oversight import cases, periods, reports, signs, unseen_calls
from interlock.audit.oversight.cases import By, Group, Tag
from interlock.models import Person
from interlock.protocol.errors import Invalid
from interlock.serving import downloads
from interlock.web import pages
from interlock.web.presenters import oversight

Item = TypeVar("Item")
_LONGEST_CURSOR = 18
_DAYS = {"since": "From", "until": "To"}


def _period(request: HttpRequest, person: Person) -> periods.Period:
    search.require_auditor(person)
    return periods.parse(**pages.filters_in(request.GET.dict(), "since", "until"))


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    try:
        period = _period(request, person)
    except Invalid as error:
        refused = {"days": _DAYS, "filters": request.GET.dict(), "problems": error.fields}
        return pages.show(request, person, "oversight/index.html", refused, status=422)
    report = reports.of(person, period)
    context = {
        "days": _DAYS,
        "period": period,
        "filters": period.filters,
        "query": urlencode(period.filters),
        "made_at": timezone.now(),
        "report": report,
        "broken": next((check for check in search.verifications(person) if check.problem), None),
        "whole": oversight.line(period, report.figures.whole),
        "unrecorded": report.figures.whole.counts[Tag.UNRECORDED],
        "unrecorded_address": oversight.address(period, Group(By.ALL), Tag.UNRECORDED),
        "tables": [
            (by, [oversight.line(period, tally) for tally in report.figures.by(by)])
            for by in (By.REVIEWER, By.TOOL, By.RULE)
        ],
        "signs": signs.SIGNS,
        "findings": [
            (each, oversight.address(period, Group(By.REVIEWER, each.reviewer), each.sign.tag))
            for each in report.findings
        ],
    }
    return pages.show(request, person, "oversight/index.html", context)


@require_safe
@pages.signed_in
def decisions(request: HttpRequest, person: Person) -> HttpResponse:
    period, asked = _period(request, person), request.GET
    by, only = asked.get("by", By.ALL), asked.get("only", Tag.REVIEWS)
    if by not in list(By) or only not in oversight.TITLES:
        raise Invalid("This is no figure of the report. Open the report, and choose one there.")
    group, tag = Group(By(by), asked.get("name", "")), Tag(only)
    found = cases.behind(period, group, tag, _cursor(request))
    shown, context = _page(request, period, found, lambda case: case.row.entry.seq)
    context |= {
        "title": oversight.TITLES[tag],
        "group": group,
        "name": oversight.name_of(group),
        "rows": [oversight.listed(case) for case in shown],
    }
    return pages.show(request, person, "oversight/decisions.html", context)


@require_safe
@pages.signed_in
def unseen(request: HttpRequest, person: Person) -> HttpResponse:
    period, is_certain = _period(request, person), "perhaps" not in request.GET
    found = unseen_calls.within(period, _cursor(request))
    wanted = (call for call in found if call.is_certain == is_certain)
    shown, context = _page(request, period, wanted, lambda call: call.start.seq)
    context |= {"calls": shown, "is_certain": is_certain}
    return pages.show(request, person, "oversight/unseen.html", context)


def _cursor(request: HttpRequest) -> int:
    cursor = request.GET.get("cursor") or "0"
    if not cursor.isdecimal() or len(cursor) > _LONGEST_CURSOR:
        raise Invalid.at({"cursor": "This is not a cursor of this list."})
    return int(cursor)


def _page(
    request: HttpRequest,
    period: periods.Period,
    found: Iterator[Item],
    seq_of: Callable[[Item], int],
) -> tuple[list[Item], dict[str, Any]]:
    shown = list(itertools.islice(found, pages.PAGE_SIZE))
    following = None if next(found, None) is None else str(seq_of(shown[-1]))
    asked = request.GET.dict()
    cursor = asked.pop("cursor", None)
    pager = pages.pager(asked | period.filters, cursor, following)
    return shown, {"period": period, "query": urlencode(period.filters), "pager": pager}


@require_POST
@pages.signed_in
def export(request: HttpRequest, person: Person) -> HttpResponseBase:
    """A POST, since it writes an entry. The period is the page's own, in the address."""
    return downloads.of_audit(reports.export(person, _period(request, person)), "csv", "oversight")
