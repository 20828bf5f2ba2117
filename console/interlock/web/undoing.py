"""The confirmations of a rewind and of a compensation."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from interlock.actions import undoing as actions
from interlock.models import Person
from interlock.queries import undoing
from interlock.web import pages


@require_http_methods(["GET", "POST"])
@pages.signed_in
def rewind(request: HttpRequest, person: Person, message_id: UUID) -> HttpResponse:
    if request.method == "POST":
        reason = request.POST.get("reason", "")
        plan = actions.rewind(person=person, message_id=message_id, reason=reason)
        return pages.go(request, reverse("run", args=[plan.message.run_id]))
    plan = undoing.plan_rewind(person, message_id)
    return pages.show(
        request, person, "undoing/rewind.html", {"plan": plan, "run": plan.message.run}
    )


@require_http_methods(["GET", "POST"])
@pages.signed_in
def compensate(request: HttpRequest, person: Person, effect_id: UUID) -> HttpResponse:
    if request.method == "POST":
        reason = request.POST.get("reason", "")
        run = actions.compensate(person=person, effect_id=effect_id, reason=reason)
        return pages.go(request, reverse("run", args=[run.pk]))
    effect = undoing.get_effect(person, effect_id)
    context = {"effect": effect, "run": effect.run, "obstacle": undoing.why_not_compensable(effect)}
    return pages.show(request, person, "undoing/compensate.html", context)
