"""The confirmations of a rewind and of a compensation."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from interlock.models import Person
from interlock.protocol.errors import Outdated
from interlock.runs import undo_previews, undoing
from interlock.web import pages


@require_http_methods(["GET", "POST"])
@pages.signed_in
def rewind(request: HttpRequest, person: Person, message_id: UUID) -> HttpResponse:
    if request.method == "GET":
        return pages.show(request, person, "undoing/rewind.html", _rewinding(person, message_id))
    reason, shown = request.POST.get("reason", ""), request.POST.get("shown")
    try:
        plan = undoing.rewind(person=person, message_id=message_id, reason=reason, shown=shown)
    except Outdated as outdated:
        context = _rewinding(person, message_id) | {"reason": reason}
        return pages.show_again(request, person, "undoing/rewind.html", context, outdated)
    return pages.go(request, reverse("run", args=[plan.message.run_id]))


def _rewinding(person: Person, message_id: UUID) -> dict[str, Any]:
    plan = undo_previews.plan_rewind(person, message_id)
    return {"plan": plan, "run": plan.message.run, "shown": plan.digest}


@require_http_methods(["GET", "POST"])
@pages.signed_in
def compensate(request: HttpRequest, person: Person, effect_id: UUID) -> HttpResponse:
    if request.method == "GET":
        context = _compensating(person, effect_id)
        return pages.show(request, person, "undoing/compensate.html", context)
    reason, shown = request.POST.get("reason", ""), request.POST.get("shown")
    try:
        run = undoing.compensate(person=person, effect_id=effect_id, reason=reason, shown=shown)
    except Outdated as outdated:
        context = _compensating(person, effect_id) | {"reason": reason}
        return pages.show_again(request, person, "undoing/compensate.html", context, outdated)
    return pages.go(request, reverse("run", args=[run.pk]))


def _compensating(person: Person, effect_id: UUID) -> dict[str, Any]:
    effect = undo_previews.get_effect(person, effect_id)
    tries = undo_previews.compensations(effect)
    return {
        "effect": effect,
        "run": effect.run,
        "obstacle": undo_previews.why_not_compensable(effect),
        "tries": tries,
        "shown": undo_previews.digest_of_compensations(tries),
    }
