"""The stop switch, and the workers."""

from collections.abc import Mapping

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from interlock.accounts import access
from interlock.models import Person
from interlock.protocol.errors import Invalid, Outdated
from interlock.runs import agents, stops
from interlock.web import pages


@require_http_methods(["GET", "POST"])
@pages.signed_in
def stop(request: HttpRequest, person: Person) -> HttpResponse:
    access.require(access.may_operate(person), "the stop switch needs the operator role")
    if request.method == "POST":
        agent, reason = request.POST.get("agent", ""), request.POST.get("reason", "")
        stops.engage(person=person, agent=agent, reason=reason)
        return pages.go(request, reverse("runs"))
    known = agents.with_services()
    context = {
        "agents": known,
        "has_services": any(agent.is_service for agent in known),
        "chosen": request.GET.get("agent"),
    }
    return pages.show(request, person, "runs/stop.html", context)


@require_POST
@pages.signed_in
def release(request: HttpRequest, person: Person) -> HttpResponse:
    if "agent" not in request.POST:
        raise Invalid("Say which stop to release.")
    try:
        stops.release(person=person, agent=request.POST["agent"], shown=request.POST.get("shown"))
    except Outdated as outdated:
        return pages.show_again(request, person, "runs/not_released.html", {}, outdated)
    return pages.go(request, reverse("runs"))


def live_workers(person: Person, params: Mapping[str, str]) -> pages.Live:
    return pages.Live("runs/workers_live.html", {"workers": agents.workers(person)})


@require_safe
@pages.signed_in
def workers(request: HttpRequest, person: Person) -> HttpResponse:
    context = live_workers(person, {}).context
    return pages.show(request, person, "runs/workers.html", context, socket={"page": "workers"})
