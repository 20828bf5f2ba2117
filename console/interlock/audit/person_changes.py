"""Says what an entry about a person changed.

Such an entry holds the person as they were afterwards, and in `before` what was different.
Earlier versions wrote no `before`, so their entries are compared with the person's entry before.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from django.utils.text import get_text_list

from interlock.models import AuditEntry
from interlock.protocol.values import Json

ACTIONS = ("person.changed", "person.synced")
# The words that a change is put in, and that its detail may lack.
WORDS = "changed deactivated activated added removed email address time zone"
_DESCRIBING = ("person.added", "person.provisioned", *ACTIONS)


@dataclass(frozen=True)
class Change:
    # What follows the actor's name, such as "changed the roles of rosa".
    headline: str
    # Such as "Roles: added auditor, removed reviewer."
    remark: str

    @property
    def words(self) -> str:
        return f"{self.headline} {self.remark}"


def of(entries: Iterable[AuditEntry]) -> dict[int, Change]:
    """By `seq`, for those of the entries that changed a person."""
    changes = [entry for entry in entries if entry.action in ACTIONS]
    if all("before" in entry.facts for entry in changes):
        return {entry.seq: _worded(entry.facts["before"], entry.facts) for entry in changes}
    known = every()
    return {entry.seq: known[entry.seq] for entry in changes}


def every() -> dict[int, Change]:
    latest: dict[str, dict[str, Json]] = {}
    found = {}
    for entry in AuditEntry.objects.filter(action__in=_DESCRIBING).order_by("seq"):
        name = str(entry.facts.get("person"))
        if entry.action in ACTIONS:
            found[entry.seq] = _worded(entry.facts.get("before", latest.get(name)), entry.facts)
        latest[name] = entry.facts
    return found


def _worded(before: Json, after: dict[str, Json]) -> Change:
    known = before if isinstance(before, dict) else {}
    old = {name: was for name, was in known.items() if after.get(name, was) != was}
    remarks = {
        name: _difference(old[name], after[name]) for name in ("roles", "groups") if name in old
    }
    if "email" in old:
        remarks["email address"] = f"{after['email'] or 'none'}, was {old['email'] or 'none'}"
    if "time_zone" in after:
        remarks["time zone"] = str(after["time_zone"])
    parts = [*remarks, "password"] if after.get("password_changed") else [*remarks]
    person, changed = after.get("person", "somebody"), get_text_list(list(parts), "and")
    if "active" in old:
        headline = f"{'activated' if after['active'] else 'deactivated'} {person}"
        headline += f", and changed their {changed}" if parts else ""
    else:
        headline = f"changed the {changed} of {person}" if parts else f"changed {person}"
    remark = " ".join(f"{name.capitalize()}: {words}." for name, words in remarks.items())
    return Change(headline, remark)


def _difference(old: Json, new: Json) -> str:
    had, has = (set(map(str, each)) if isinstance(each, list) else set() for each in (old, new))
    changes = {"added": has - had, "removed": had - has}
    return "; ".join(f"{how} {', '.join(sorted(names))}" for how, names in changes.items() if names)
