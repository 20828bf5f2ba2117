"""The agents, and starting a run."""

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock.governance.calls.refusals import MAX_REPEATS
from interlock.governance.rules import rulebooks, versions
from interlock.models import Agent, Person
from interlock.policy.rules import matches
from interlock.protocol import coverage, durations
from interlock.protocol.budgets import Budgets
from interlock.protocol.options import Options
from interlock.protocol.rules import DEFAULT_RULE, Rule
from interlock.runs import agents
from interlock.runs.attempts import MAX_CRASHES
from interlock.runs.lifecycle import last_options, require_starter, start_run
from interlock.serving import sizes
from interlock.web import pages
from interlock.web.presenters import drawing
from interlock.web.presenters.start_forms import StartForm


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    known = agents.with_services()
    offered = [(agent, agents.tools_of(agent)) for agent in known if not agent.is_service]
    context = {
        "agents": offered,
        "services": [agent for agent in known if agent.is_service],
        "warnings": agents.warnings(),
        "has_worker": bool(offered) or agents.ready_workers().exists(),
    }
    return pages.show(request, person, "agents/index.html", context)


@require_POST
@pages.signed_in
def start(request: HttpRequest, person: Person) -> HttpResponse:
    posted = request.POST.dict()
    name, thread_id = posted.get("agent", ""), pages.id_in(posted, "thread")
    require_starter(person)
    form = StartForm(agents.get_hosted(name), goes_on=thread_id is not None)
    files = request.FILES.getlist("files")
    sizes.check_input(sum(file.size or 0 for file in files) * 4 // 3)
    input, context = form.read(posted, files)
    earlier = last_options(person, thread_id) if thread_id else Options()
    options = Options(earlier.config, earlier.context | context)
    run = start_run(person=person, agent=name, input=input, thread_id=thread_id, options=options)
    return pages.go(request, reverse("conversation", args=[run.thread_id]))


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    agent = agents.get_agent(name)
    if agent.is_service:
        return pages.show(request, person, "agents/service.html", _of_service(agent))
    budgets, tools = Budgets(**agent.budgets), agents.tools_of(agent)
    policy = versions.parsed(agent.policy).policy
    functions = policy.applied_to((agent.outline or {}).get("functions", []))
    acting = [each for each in (*tools, *functions) if each["kind"] != "read_only"]
    context = {
        "agent": agent,
        "tools": tools,
        "functions": functions,
        "drawing": drawing.draw((agent.outline or {}).get("edges", [])),
        "rules": _rules_for(agent),
        "coverage": coverage.of(agent.outline),
        "budgets": budgets,
        "active_time": durations.words(budgets.active_time),
        "lasting": [each for each in acting if not each["compensates"]],
        "max_repeats": MAX_REPEATS,
        "max_crashes": MAX_CRASHES,
    }
    return pages.show(request, person, "agents/show.html", context)


def _of_service(service: Agent) -> dict[str, object]:
    policy = versions.parsed(service.policy).policy
    budgets, limits = policy.budgets_of(service.name), policy.limits_of_service(service.name)
    return {
        "agent": service,
        "rules": _rules_for(service),
        "default_rule": DEFAULT_RULE,
        "budgets": budgets,
        "active_time": durations.words(budgets.active_time),
        "limits": limits,
        "collect_within": durations.words(limits.collect_within),
        "max_repeats": MAX_REPEATS,
    }


def _rules_for(agent: Agent) -> list[Rule]:
    return [rule for rule in rulebooks.book(agent.rulebook) if matches(rule.agents, agent.name)]
