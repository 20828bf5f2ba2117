"""The agents, and starting a run."""

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock.actions.runs import start_run
from interlock.models import Person
from interlock.protocol import values
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json
from interlock.queries import agents
from interlock.web import pages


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
