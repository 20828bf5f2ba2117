"""Deciding or cancelling a selection: first a list of what is about to happen, then each result.

A browser gets both at addresses of their own, so that Back and Reload send nothing again. A
program, whose requests have no form key, gets each as the answer to its POST.
"""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from interlock.accounts import access
from interlock.governance.reviews import review_list, selection_results
from interlock.governance.reviews.deciding import decide_each
from interlock.governance.reviews.selections import keep_result
from interlock.governance.reviews.surroundings import Surroundings
from interlock.models import Person, Run
from interlock.protocol.decisions import SETTLEMENTS, DecisionType
from interlock.protocol.errors import Invalid, Outdated
from interlock.protocol.states import RunStatus
from interlock.runs import run_list
from interlock.runs.lifecycle import cancel_each
from interlock.web import pages
from interlock.web.middleware import repeats
from interlock.web.presenters.cards import Card
from interlock.web.presenters.selections import Selected

_CANCEL = "cancel"
_VERBS: dict[str, str] = {
    DecisionType.APPROVE: "Approve",
    DecisionType.REJECT: "Reject",
    DecisionType.HAPPENED: "Record as done",
    DecisionType.DID_NOT_HAPPEN: "Record as not done",
    DecisionType.GIVE_UP: "Give up on",
}


@require_http_methods(["GET", "POST"])
@pages.signed_in
def decide(request: HttpRequest, person: Person) -> HttpResponse:
    access.require(access.has_inbox(person), "deciding needs the reviewer role")
    type_ = _sent(request).get("type", "")
    if type_ not in _VERBS:
        raise Invalid("Choose what to do with the selected cards.")
    rows = _cards(person, type_, dict.fromkeys(_chosen(request), ""))
    message = request.POST.get("message", "")
    open_rows = [row for row in rows if row.can_be_decided]
    context = {
        "type": type_,
        "verb": _VERBS[type_],
        "settling": type_ in SETTLEMENTS,
        "rows": rows,
        "can_confirm": bool(open_rows),
        "needs_reason": any(row.card.needs_reason for row in open_rows),
        "message": message,
    }
    if "confirmed" not in request.POST:
        return _confirmation(request, person, "bulk/decide.html", context, type=type_)
    if outdated := _outdated(request.POST, rows):
        return pages.show_again(request, person, "bulk/decide.html", context, outdated)
    if context["needs_reason"] and not message.strip() and _is_from_page(request):
        raise Invalid("A rule asks for your reason. Nothing was decided.")
    seen = {row.review.pk: request.POST.get(f"version-{row.review.pk}", "1") for row in rows}
    versions = {id: int(text[:9]) if text.isdecimal() else 0 for id, text in seen.items()}
    body = {"type": type_, "message": message}
    outcomes = decide_each(person=person, review_ids=list(seen), body=body, versions=versions)
    return _to_results(request, person, keep_result(person, type_, outcomes).pk)


def _outdated(posted: QueryDict, rows: list[Selected]) -> Outdated | None:
    """A card that has closed meanwhile holds nothing back: nothing can be done to it."""
    changed = {
        str(row.review.pk): ""
        for row in rows
        if row.can_be_decided and posted.get(f"shown-{row.review.pk}") not in (None, row.digest)
    }
    if not changed:
        return None
    which = "A card has" if len(changed) == 1 else f"{len(changed)} cards have"
    said = f"{which} changed since you opened this list, so nothing was decided. Read it again."
    return Outdated(said, changed)


@require_http_methods(["GET", "POST"])
@pages.signed_in
def cancel(request: HttpRequest, person: Person) -> HttpResponse:
    access.require(access.may_start(person), "cancelling needs the operator role")
    found = _runs(person, _chosen(request))
    if "confirmed" not in request.POST:
        rows = [(run, access.may_cancel(person, run)) for run in found]
        going = [run for run, may in rows if may and not run.has_ended]
        can_confirm = any(run.status != RunStatus.CANCELLING for run in going)
        context = {"rows": rows, "can_confirm": can_confirm}
        return _confirmation(request, person, "bulk/cancel.html", context)
    reason = request.POST.get("reason", "")
    outcomes = cancel_each(person=person, run_ids=[run.pk for run in found], reason=reason)
    return _to_results(request, person, keep_result(person, _CANCEL, outcomes).pk)


def live_results(person: Person, params: Mapping[str, str]) -> pages.Live:
    result = selection_results.get_result(person, pages.id_in(params, "result"))
    refusals = {UUID(id): refusal for id, refusal in result.refusals.items()}
    if result.action == _CANCEL:
        rows = [(run, refusals[run.pk]) for run in _runs(person, list(refusals))]
        accepted = [run for run, refusal in rows if not refusal]
        progress = {"total": len(accepted), "done": sum(run.has_ended for run in accepted)}
        # Interlock cannot stop an agent that runs elsewhere.
        words = "cancelled" if any(run.is_outside for run in accepted) else "stopped"
        return pages.Live("bulk/cancelled.html", {"rows": rows, "done_words": words, **progress})
    context = {
        "rows": _cards(person, result.action, refusals),
        "settling": result.action in SETTLEMENTS,
    }
    return pages.Live("bulk/decided.html", context)


@require_safe
@pages.signed_in
def results(request: HttpRequest, person: Person, result_id: UUID) -> HttpResponse:
    return _results(request, person, result_id)


def _results(request: HttpRequest, person: Person, result_id: UUID) -> HttpResponse:
    params = {"page": "results", "result": str(result_id)}
    region = live_results(person, params)
    context = region.context | {"live_template": region.template}
    return pages.show(request, person, "bulk/results.html", context, socket=params)


def _to_results(request: HttpRequest, person: Person, result_id: UUID) -> HttpResponse:
    if _is_from_page(request):
        return pages.go(request, reverse("results", args=[result_id]))
    return _results(request, person, result_id)


def _confirmation(
    request: HttpRequest, person: Person, template: str, context: dict[str, Any], **query: str
) -> HttpResponse:
    if _is_from_page(request):
        query["chosen"] = ",".join(map(str, _chosen(request)))
        return pages.go(request, f"{request.path}?{urlencode(query, safe=',')}")
    return pages.show(request, person, template, context)


def _is_from_page(request: HttpRequest) -> bool:
    return bool(request.POST.get(repeats.FIELD))


def _sent(request: HttpRequest) -> QueryDict:
    return request.POST if request.method == "POST" else request.GET


def _chosen(request: HttpRequest) -> list[UUID]:
    return pages.ids_in({"chosen": ",".join(_sent(request).getlist("chosen"))}, "chosen")


def _cards(person: Person, type_: str, refusals: dict[UUID, str]) -> list[Selected]:
    found = review_list.selected(person, refusals)
    around = Surroundings(found)
    return [
        Selected(Card(person, review, shared=around), type_, refusals[review.pk])
        for review in found
    ]


def _runs(person: Person, ids: list[UUID]) -> QuerySet[Run]:
    found = run_list.list_runs(person).filter(pk__in=ids).defer("input", "output", "trace")
    return found.order_by("created_at")
