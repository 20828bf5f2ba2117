"""The agents, and starting a run."""

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock.governance.calls.refusals import MAX_REPEATS
from interlock.governance.rules import rulebooks
from interlock.models import Person
from interlock.policy.rules import matches
from interlock.protocol import coverage, durations, values
from interlock.protocol.budgets import Budgets
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json
from interlock.runs import agents
from interlock.runs.attempts import MAX_CRASHES
from interlock.runs.lifecycle import start_run
from interlock.web import pages
from interlock.web.presenters import drawing


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    context = {"agents": agents.offered(), "warnings": agents.warnings()}
    return pages.show(request, person, "agents/index.html", context)


@require_POST
@pages.signed_in
def start(request: HttpRequest, person: Person) -> HttpResponse:
    posted = request.POST.dict()
    run = start_run(
        person=person,
        agent=posted.get("agent", ""),
        input=_input(posted),
        thread_id=pages.id_in(posted, "thread"),
    )
    return pages.go(request, reverse("run", args=[run.pk]))


def _input(posted: dict[str, str]) -> Json:
    if "input" in posted:
        return values.parse(posted["input"])
    text = posted.get("message", "").replace("\r\n", "\n")
    if not text.strip():
        raise Invalid("Write a message for the agent.")
    return {"messages": [{"role": "user", "content": text}]}


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    agent = agents.get_agent(name)
    budgets = Budgets(**agent.budgets)
    context = {
        "agent": agent,
        "drawing": drawing.draw((agent.outline or {}).get("edges", [])),
        "rules": [rule for rule in rulebooks.book(agent.rulebook) if matches(rule.agents, name)],
        "coverage": coverage.of(agent.outline),
        "budgets": budgets,
        "active_time": durations.words(budgets.active_time),
        "lasting": [t for t in agent.tools if t["kind"] != "read_only" and not t["compensates"]],
        "max_repeats": MAX_REPEATS,
        "max_crashes": MAX_CRASHES,
    }
    return pages.show(request, person, "agents/show.html", context)
