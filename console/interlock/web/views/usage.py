"""Tokens and money over time."""

from dataclasses import replace
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from interlock.models import Person
from interlock.protocol.errors import Invalid
from interlock.runs import agents, run_list, usage
from interlock.runs.usage import By, Scope, Total
from interlock.web import pages
from interlock.web.presenters.usage import PERIODS, charts, moment_of

_DEFAULT_PERIOD = "30d"
_RUNS = 20


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    filters = pages.filters_in(request.GET.dict(), "period", "agent", "model")
    chosen = filters.get("period", _DEFAULT_PERIOD)
    if (period := PERIODS.get(chosen)) is None:
        raise Invalid.at({"period": f"Choose from: {', '.join(PERIODS)}."})
    starts = period.starts()
    scope = Scope(
        since=moment_of(starts[0]), agent=filters.get("agent"), model=filters.get("model")
    )
    whole = usage.total(person, scope)
    by_start = {each.of[period.unit]: each for each in usage.totals(person, scope, [period.unit])}
    series = [(period.name_of(start), by_start.get(start, Total())) for start in starts]
    is_empty = not any(total.tokens for _, total in series)
    by_run = usage.totals(person, scope, [By.RUN], dearest_first=True, limit=_RUNS)
    runs = run_list.list_runs(person).only("title", "agent").in_bulk([t.of["run"] for t in by_run])
    models = usage.totals(person, replace(scope, model=None), [By.MODEL])
    names = {each.of["model"] for each in models} | {filters.get("model", "")}

    def narrowed(by: By) -> list[tuple[Total, str]]:
        found = usage.totals(person, scope, [by], dearest_first=True)
        return [(each, urlencode(filters | each.of)) for each in found]

    context = {
        "filters": filters,
        "periods": PERIODS,
        "chosen": chosen,
        "period": period,
        "agents": agents.offered().only("name"),
        "models": sorted(names - {""}),
        "is_empty": is_empty,
        "whole": whole,
        "series": series,
        "last": series[-1][0],
        "charts": [] if is_empty else charts(series, whole),
        "by_agent": narrowed(By.AGENT),
        "by_model": narrowed(By.MODEL),
        "by_run": [(each, runs[each.of["run"]]) for each in by_run],
        "most_runs": _RUNS,
    }
    return pages.show(request, person, "usage/index.html", context)
