"""The rules in force, their versions, and trying a draft."""

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_safe

from interlock.database import paging
from interlock.governance.rules import draft_policy, draft_report, overview, suggestions, versions
from interlock.models import Person
from interlock.policy import reading
from interlock.protocol.errors import SetupError
from interlock.protocol.rules import DEFAULT_RULE
from interlock.runs import agents
from interlock.web import pages
from interlock.web.presenters import diffs
from interlock.web.presenters.rule_words import RuleRow

_VERSIONS = 10
_EXAMPLES = 3
# A page answers within seconds. `interlock policy test` takes any number.
_MOST_RUNS = 500


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    cursor = request.GET.get("cursor")
    page = paging.page(overview.history(person), cursor=cursor, limit=_VERSIONS, newest_first=True)
    in_force = overview.in_force(person)
    context = {
        "in_force": [(each, list(map(RuleRow, overview.matches(each)))) for each in in_force],
        "current": {each.version.number for each in in_force},
        "by_digest": {each.version.digest: each.version.number for each in in_force},
        "default_rule": DEFAULT_RULE,
        "by_default": overview.reviewed_by_default(),
        "warnings": agents.policy_warnings(),
        "suggestions": suggestions.find(person),
        "versions": page.items,
        "pager": pages.pager({}, cursor, page.next_cursor),
        "days": overview.RECENT.days,
    }
    return pages.show(request, person, "rules/index.html", context)


@require_safe
@pages.signed_in
def version(request: HttpRequest, person: Person, number: int) -> HttpResponse:
    found, previous = overview.with_previous(person, number)
    before = {versions.FILE: previous.text} if previous else {}
    context = {
        "version": found,
        "previous": previous,
        "changes": diffs.changes(before, {versions.FILE: found.text}),
    }
    return pages.show(request, person, "rules/version.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
@pages.signed_in
def draft(request: HttpRequest, person: Person) -> HttpResponse:
    """It changes nothing."""
    in_force = overview.in_force(person)
    text = request.POST.get("text", in_force[0].version.text if in_force else "")
    context: dict[str, object] = {"text": text, "days": overview.RECENT.days}
    if request.method == "POST":
        try:
            context |= _tried(text.replace("\r\n", "\n").removeprefix("\ufeff"))
        except SetupError as error:
            context["problem"] = str(error)
    status = 422 if "problem" in context else 200
    return pages.show(request, person, "rules/draft.html", context, status=status)


def _tried(text: str) -> dict[str, object]:
    rules = reading.parse(text, "The draft").rules
    wanted = timezone.now() - overview.RECENT
    since = draft_policy.start_of_latest(_MOST_RUNS, wanted)
    calls = draft_policy.replay(rules, since=since, reads_secrets=False)
    return {
        "report": draft_report.of(rules, calls, examples=_EXAMPLES),
        "most_runs": _MOST_RUNS if since > wanted else None,
    }
