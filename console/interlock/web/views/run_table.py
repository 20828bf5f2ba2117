"""The list of runs."""

from collections.abc import Mapping
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from interlock.accounts import access
from interlock.database import paging
from interlock.models import Person
from interlock.protocol.states import RunStatus
from interlock.runs import agents, blocks, elsewhere, progress, run_list
from interlock.web import pages

# More than these are behind the filter, so that other runs stay in sight.
_MOST_ON_TOP = 20


def live_list(person: Person, params: Mapping[str, str]) -> pages.Live:
    filters = pages.filters_in(params, "status", "agent", "thread", "runaway")
    only_runaways = filters.get("runaway") == "true"
    if not only_runaways:
        filters.pop("runaway", None)
    found = run_list.list_runs(
        person,
        thread=pages.id_in(filters, "thread"),
        status=filters.get("status"),
        agent=filters.get("agent"),
    ).defer("input", "output", "trace")
    runaways = found.filter(progress.is_runaway())
    marked = list(runaways.order_by("-created_at", "-pk").values_list("pk", flat=True))
    on_top = [] if only_runaways else marked[:_MOST_ON_TOP]
    rest = runaways if only_runaways else found.exclude(pk__in=on_top)
    cursor = params.get("cursor")
    page = paging.page(rest, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    runs = page.items
    if on_top and not cursor:
        runs = [*found.filter(pk__in=on_top).order_by("-created_at", "-pk"), *runs]
    unknown = run_list.unknown_tools(runs)
    where = elsewhere.whereabouts(runs)
    context = {
        "rows": [
            (
                run,
                progress.fullest_budget(run),
                progress.runaway_signs(run),
                unknown.get(run.pk),
                where.get(run.pk),
            )
            for run in runs
        ],
        "cancellable": {
            run.pk for run in runs if access.may_cancel(person, run) and not run.has_ended
        },
        "blocked_count": blocks.blocked().count() if access.may_operate(person) else 0,
        "runaway_count": len(marked),
        "runaways_query": urlencode(filters | {"runaway": "true"}),
        "filters": filters,
        "pager": pages.pager(filters, cursor, page.next_cursor),
    }
    return pages.Live("runs/table.html", context)


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    params = request.GET.dict()
    context = live_list(person, params).context
    context |= {
        "agents": agents.with_services(),
        "may_see_usage": access.may_see_usage(person),
        "statuses": [run_list.UNFINISHED, *RunStatus],
    }
    return pages.show(request, person, "runs/index.html", context, socket=params | {"page": "runs"})
