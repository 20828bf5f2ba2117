"""Turns a search into conditions on audit entries, in forms that an index can answer."""

import json
import re
from uuid import UUID

from django.db.models import F, Func, Q, TextField, Value
from django.db.models.functions import Cast, Upper
from django.db.models.lookups import Contains

from interlock.audit import headlines, person_changes
from interlock.models import Agent
from interlock.protocol.decisions import VERDICTS
from interlock.protocol.rules import DEFAULT_RULE
from interlock.protocol.states import Owner

_MOST_TERMS = 8
_SHORTEST_START = 3
# The header's words and the detail, in capitals. `text_index.py` indexes the same expression.
_TEXT = Func(
    *map(F, ("action", "owner", "actor", "agent", "tool", "detail")),
    function="interlock_audit_text",
    output_field=TextField(),
)
# What that function has in place of a detail that would take too long to index.
_LONG_DETAIL = "QZXJQVZ"
_DETAIL = Upper(Cast("detail", TextField()))


def terms_of(search: str) -> list[str]:
    """Its words and its "quoted phrases". A longer text is taken as one phrase."""
    found = [phrase or word for phrase, word in re.findall(r'"([^"]+)"(?!\S)|(\S+)', search)]
    return found if len(found) <= _MOST_TERMS else [search]


def stored(term: str) -> Q:
    """Entries that hold the term anywhere, or whose run's id starts with it."""
    # The detail is stored as ASCII, in which Postgres cannot fold other letters' case.
    forms = {json.dumps(form)[1:-1].upper() for form in (term, term.lower(), term.upper())}
    forms.add(json.dumps(term.title())[1:-1].upper())
    found, in_detail = Q(), Q()
    for form in sorted(forms):
        found |= Q(Contains(_TEXT, form))
        in_detail |= Q(Contains(_DETAIL, form))
    if term.upper() not in forms:
        found |= Q(Contains(_TEXT, Upper(Value(term))))
    found |= Q(Contains(_TEXT, _LONG_DETAIL)) & in_detail
    if re.fullmatch("[0-9a-fA-F]{6}[0-9a-fA-F-]*", term) and (ids := ids_starting(term)):
        found |= Q(run_id__range=ids)
    return found


def worded(term: str) -> Q:
    """Entries whose headline has the term among the words that a page adds, such as "rejected"."""
    actions = [name for name, (*_, words) in headlines.ENTRIES.items() if is_in(term, words)]
    decisions = [name for name, words in VERDICTS.items() if is_in(term, words)]
    decisions += [name for name, words in headlines.SETTLING.items() if is_in(term, words)]
    found = Q(action__in=actions) | Q(action="review.decided", decision__in=decisions)
    found |= erased(term)
    for words, entries in _other_wordings():
        if is_in(term, words):
            found |= entries
    found |= _worded_outside(term)
    if is_in(term, person_changes.WORDS):
        changes = person_changes.every().items()
        found |= Q(seq__in=[seq for seq, each in changes if is_in(term, each.words)])
    return found


def _worded_outside(term: str) -> Q:
    """The same for the words that only runs of services have."""
    found = Q()
    for action, (*_, words) in headlines.OUTSIDE.items():
        if is_in(term, words) and not is_in(term, headlines.ENTRIES[action][2]):
            found |= Q(action=action)
    for stop, words in headlines.STOPPED_OUTSIDE.items():
        if is_in(term, words):
            found |= Q(_has("stop_confirmed", stop), action="run.cancelled")
    if not found:
        return found
    services = Agent.objects.filter(is_service=True).values_list("name", flat=True)
    return found & Q(agent__in=list(services))


def _other_wordings() -> list[tuple[str, Q]]:
    """Words that only some entries of an action have in their headline, and which those are."""
    by_actor = [name for name, (*_, words) in headlines.ENTRIES.items() if "{actor}" in words]
    return [
        (headlines.EDITING_VOTE, Q(action="review.voted", decision="edit")),
        (headlines.COMMAND_LINE, Q(action__in=by_actor, owner=Owner.HUMAN, actor=None)),
        (headlines.ASKING_OPERATOR, Q(_has("kind", "unknown_outcome"), action="review.opened")),
        (headlines.SCHEDULED_START, Q(_has("via", "schedule"), action="run.created")),
        (headlines.HELD_BY_DEFAULT, Q(_has("rule", DEFAULT_RULE), action="policy.held")),
        (headlines.STOPPED[True], Q(_has("stop_confirmed", True), action="run.cancelled")),
        (headlines.STOPPED[False], Q(_has("stop_confirmed", False), action="run.cancelled")),
    ]


def _has(name: str, value: str | bool | None) -> Contains:
    return Contains(_TEXT, f'"{name}":{json.dumps(value)}'.upper())


def erased(term: str) -> Q:
    """Entries that a table marks as erased, if the term is that word."""
    return Q(erased_by__isnull=False) if term.lower() == "erased" else Q()


def is_in(term: str, wording: str) -> bool:
    """Whether the term is a word or a phrase of the wording, or the start of one."""
    ending = r"\b" if len(term) < _SHORTEST_START else ""
    fixed = re.sub(r"\{\w+\}", "\n", wording)
    return bool(re.search(rf"\b{re.escape(term)}{ending}", fixed, re.IGNORECASE))


def ids_starting(start: str) -> tuple[UUID, UUID] | None:
    """The first and the last. Tables show only the first characters of a run's id."""
    digits = start.replace("-", "")
    try:
        return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))
    except ValueError:
        return None
