"""An audit entry's page, with all that is on record about its call."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.text import get_text_list
from django.views.decorators.http import require_safe

from interlock.audit import editors, erasures, search, verifying
from interlock.models import AuditEntry, Person
from interlock.models.sightings import SHOWN
from interlock.protocol import values
from interlock.protocol.origins import Via
from interlock.protocol.states import Owner
from interlock.protocol.values import Json
from interlock.web import pages
from interlock.web.presenters import diffs, evidence, timeline_steps

_WAYS: dict[str, str] = {
    Via.WEB: "The console's pages",
    Via.API: "The API",
    Via.LANGGRAPH: "The Agent Server API",
    Via.MCP: "The MCP gateway",
    Via.CLI: "The command line",
    Via.SCHEDULE: "A schedule",
}
_NO_OUTCOME = ("call.asked", "call.report_ignored")


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person, seq: int) -> HttpResponse:
    entry = search.get_entry(person, seq)
    if damage := search.damage_of(entry):
        verifying.note_damage(entry.seq, damage)
    related = search.evidence(entry)
    erasures.prefetch(related)
    search.fill_in_arguments(related)
    proposed, approved = _first(related, "proposed_args"), _first(related, "approved_args")
    edited = editors.last_edit(related) if approved is None else approved
    proposing = ("policy.", "call.")
    proposed = proposed or _first([e for e in related if e.action.startswith(proposing)], "args")
    endings = ("effect.", "call.", "policy.denied", "review.expired")
    outcomes = [e for e in related if e.action.startswith(endings) and e.action not in _NO_OUTCOME]
    token = search.token_used(entry)
    way = _WAYS.get(str(entry.facts.get("via")))
    shown_apart = {
        "proposed_args": related,
        "approved_args": related,
        "via": way,
        "token_id": token,
        "shown": related,
        "seen_seconds": related,
    }
    edited_by = dict.fromkeys(each.edited_by for each in related if each.edited_by)
    deciders = [] if entry.action == SHOWN else evidence.deciders(related)
    context = {
        "entry": entry,
        "headline": timeline_steps.headline(entry),
        "damage": damage,
        "broken": next((check for check in search.verifications(person) if check.problem), None),
        # A service has an account, but is not a person.
        "is_by_service": entry.owner == Owner.WORKFLOW and entry.actor == entry.agent,
        "way": way,
        "token": token,
        "editors": get_text_list(list(edited_by), "and"),
        "related": [
            (each, timeline_steps.headline(each), timeline_steps.remark(each)) for each in related
        ],
        "card": evidence.card_of(entry) if entry.action == SHOWN else None,
        "deciders": [(each, timeline_steps.headline(each.entry)) for each in deciders],
        "grants": [
            {"actor": each.actor, "given": evidence.giving_of(each)}
            for each in related
            if each.action == "grant.used"
        ],
        "proposed": proposed,
        "changes": _changes(proposed, edited),
        "executed": _first([e for e in related if e.action == "effect.started"], "args"),
        "outcome": timeline_steps.headline(outcomes[-1]) if outcomes else "",
        "rest": {
            k: v
            for k, v in _members(entry).items()
            if v not in (None, "") and not shown_apart.get(k)
        },
    }
    return pages.show(request, person, "audit/show.html", context)


def _members(entry: AuditEntry) -> dict[str, Json]:
    if isinstance(entry.detail, dict):
        return entry.facts
    return {"unreadable": values.canonical(values.plain(entry.detail))}


def _changes(proposed: Json, edited: Json) -> list[diffs.Change]:
    comparable = isinstance(proposed, dict) and isinstance(edited, dict)
    return diffs.changes(proposed, edited) if comparable else []


def _first(entries: list[AuditEntry], name: str) -> Any:
    return next((e.facts[name] for e in entries if e.facts.get(name) is not None), None)
