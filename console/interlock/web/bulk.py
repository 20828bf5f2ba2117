"""Deciding or cancelling a selection: first a list of what is about to happen, then each result."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from interlock import access
from interlock.actions.reviews import decide_each
from interlock.actions.runs import cancel_each
from interlock.models import Person
from interlock.protocol.decisions import SETTLEMENTS, DecisionType
from interlock.protocol.errors import Invalid, Refusal
from interlock.queries import reviews, runs
from interlock.web import pages
from interlock.web.cards import Card

_VERBS: dict[str, str] = {
    DecisionType.APPROVE: "Approve",
    DecisionType.REJECT: "Reject",
    DecisionType.HAPPENED: "Record as done",
    DecisionType.DID_NOT_HAPPEN: "Record as not done",
    DecisionType.GIVE_UP: "Give up on",
}


def _chosen(request: HttpRequest) -> list[UUID]:
    return pages.ids_in({"chosen": ",".join(request.POST.getlist("chosen"))}, "chosen")


def _refusal(outcome: object) -> str:
    return outcome.message if isinstance(outcome, Refusal) else ""


@require_POST
@pages.signed_in
def decide(request: HttpRequest, person: Person) -> HttpResponse:
    access.require(access.has_inbox(person), "deciding needs the reviewer role")
    type_ = request.POST.get("type", "")
    if type_ not in _VERBS:
        raise Invalid("Choose what to do with the selected cards.")
    found = reviews.list_reviews(person).filter(pk__in=_chosen(request)).order_by("created_at")
    outcomes = {}
    if confirmed := "confirmed" in request.POST:
        body = {"type": type_, "message": request.POST.get("message", "")}
        seen = {review.pk: request.POST.get(f"version-{review.pk}", "1") for review in found}
        versions = {id: int(text[:9]) if text.isdecimal() else 0 for id, text in seen.items()}
        outcomes = decide_each(person=person, review_ids=list(seen), body=body, versions=versions)
    context = {
        "type": type_,
        "verb": _VERBS[type_],
        "settling": type_ in SETTLEMENTS,
        "confirmed": confirmed,
        "rows": [(Card(person, r), _refusal(outcomes.get(r.pk))) for r in found.all()],
    }
    return pages.show(request, person, "bulk/decide.html", context)


@require_POST
@pages.signed_in
def cancel(request: HttpRequest, person: Person) -> HttpResponse:
    access.require(access.may_start(person), "cancelling needs the operator role")
    found = runs.list_runs(person).filter(pk__in=_chosen(request)).order_by("created_at")
    outcomes = {}
    if confirmed := "confirmed" in request.POST:
        reason = request.POST.get("reason", "")
        outcomes = cancel_each(person=person, run_ids=[run.pk for run in found], reason=reason)
    rows = [(run, _refusal(outcomes.get(run.pk))) for run in found.all()]
    return pages.show(request, person, "bulk/cancel.html", {"confirmed": confirmed, "rows": rows})
