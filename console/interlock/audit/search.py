"""Reading the audit trail."""

import dataclasses
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from uuid import UUID

from django.db import connection
from django.db.models import Max, Q, QuerySet, TextField
from django.db.models.functions import Cast, Left
from django.db.models.lookups import Exact
from django.utils import timezone

from interlock.accounts import access
from interlock.audit import editors, signing, text_search
from interlock.models import Agent, AuditEntry, Effect, Person, Token, Verification
from interlock.protocol import values
from interlock.protocol.chain import Broken
from interlock.protocol.errors import Invalid, NotFound

_BATCH = 500
# The index of tools has this much of a name. A model may make up one that is too long for it.
_INDEXED = 100
_OFFERED = 1000
# It jumps from each name to the next in that index.
_TOOLS = f"""
    WITH RECURSIVE tools (name) AS (
        VALUES ('') UNION ALL
        SELECT (
            SELECT min(left(tool, {_INDEXED})) FROM interlock_auditentry
            WHERE tool <> '' AND left(tool, {_INDEXED}) > name
        ) FROM tools WHERE name IS NOT NULL
    )
    SELECT name FROM tools LIMIT {_OFFERED}
"""


@dataclass(frozen=True, kw_only=True)
class Filters:
    """As typed. `since` and `until` are whole days in the current time zone, both included."""

    q: str = ""
    action: str = ""
    actor: str = ""
    agent: str = ""
    tool: str = ""
    decision: str = ""
    owner: str = ""
    run: str = ""
    since: str = ""
    until: str = ""

    @property
    def given(self) -> dict[str, str]:
        typed = dataclasses.asdict(self).items()
        return {name: values.storable(text.strip()) for name, text in typed if text.strip()}

    def apply(self) -> QuerySet[AuditEntry]:
        entries = editors.marked(AuditEntry.objects.all()).alias(text=Cast("detail", TextField()))
        for name, text in self.given.items():
            entries = entries.filter(condition(name, text))
        return entries


FILTER_NAMES = [field.name for field in dataclasses.fields(Filters)]


def condition(name: str, text: str) -> Q:
    match name:
        case "q":
            terms = text_search.terms_of(text)
            return Q(*(text_search.stored(term) | text_search.worded(term) for term in terms))
        case "run":
            if ids := text_search.ids_starting(text):
                return Q(run_id__range=ids)
            raise Invalid.at({"run": "This is not a run's id, or the start of one."})
        case "since":
            return Q(at__gte=_midnight(day_in(name, text)))
        case "until":
            return Q(at__lt=_midnight(day_in(name, text) + timedelta(1)))
        case "decision":
            return editors.decided_as(text)
        case "tool":
            return _tool(text)
        case "actor" | "agent":
            return Q(**{f"{name}__iexact": text})
    return Q(**{name: text})


def _tool(text: str) -> Q:
    """The tool of that name. If there is none, each whose name has the text in it."""
    exactly = Q(Exact(Left("tool", _INDEXED), text[:_INDEXED]), tool=text) & ~Q(tool="")
    if AuditEntry.objects.filter(exactly).exists():
        return exactly
    return Q(tool__icontains=text) & text_search.stored(text)


def names_on_record() -> dict[str, list[str]]:
    """What the filters of these names offer. Any other name can be typed."""
    with connection.cursor() as cursor:
        cursor.execute(_TOOLS)
        tools = [name for (name,) in cursor.fetchall() if 0 < len(name or "") < _INDEXED]
    people = Person.objects.order_by("username").values_list("username", flat=True)
    agents = Agent.objects.order_by("name").values_list("name", flat=True)
    return {"tool": tools, "actor": list(people[:_OFFERED]), "agent": list(agents[:_OFFERED])}


def day_in(name: str, text: str) -> date:
    problem = "This is not a date. Write it like 2030-12-31."
    if re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d+", text):
        problem = (
            "This is not clear, as either number could be the month. Write it like 2030-12-31."
        )
    with suppress(ValueError, OverflowError):
        year, month, day = map(int, re.split("[-/.]", text))
        if year > 1000 and date(year, month, day) < date.max:
            return date(year, month, day)
    raise Invalid.at({name: problem})


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone())


def require_auditor(person: Person) -> None:
    access.require(access.may_audit(person), "reading the audit trail needs the auditor role")


def list_entries(person: Person, filters: Filters) -> QuerySet[AuditEntry]:
    require_auditor(person)
    return filters.apply()


def get_entry(person: Person, seq: int) -> AuditEntry:
    entry = list_entries(person, Filters()).filter(seq=seq).first()
    if entry is None:
        raise NotFound(f"There is no audit entry {seq}.")
    return entry


def damage_of(entry: AuditEntry) -> str:
    """How the entry differs from its own hash, or from what the next entry and the seal hold."""
    if damage := entry.damage:
        return damage
    following = AuditEntry.objects.filter(seq=entry.seq + 1).first()
    if following and not following.damage and following.previous_hash != entry.hash:
        return f"Entry {entry.seq} is not the one that entry {following.seq} followed."
    with suppress(Broken):
        seal = signing.last_seal()
        if seal and seal["seq"] == entry.seq and seal["hash"] != entry.hash:
            return f"Entry {entry.seq} is not the one that was sealed."
    return ""


def evidence(entry: AuditEntry) -> list[AuditEntry]:
    """The entries about the same tool call or question, this one included."""
    name = "call" if entry.facts.get("call") else "review_id"
    if not entry.run_id or name not in entry.facts:
        return []
    mention = json.dumps({name: entry.facts[name]}, separators=(",", ":"))[1:-1]
    of_run = Filters(run=str(entry.run_id)).apply()
    return list(of_run.filter(Q(text__contains=mention)).order_by("seq"))


def fill_in_arguments(entries: list[AuditEntry]) -> None:
    """For show. With masks, an effect's entry has only a digest, and its journal row the rest."""
    bare = [
        (entry, effect_id)
        for entry in entries
        if isinstance(entry.facts.get("args"), str) and (effect_id := id_in(entry, "effect_id"))
    ]
    rows = Effect.objects.filter(pk__in=[effect_id for _, effect_id in bare])
    args = dict(rows.values_list("pk", "args"))
    for entry, effect_id in bare:
        entry.facts = entry.facts | {"args": args.get(effect_id, entry.facts["args"])}


def token_used(entry: AuditEntry) -> str:
    """The id of the token that the act came with, and its label unless it has been revoked."""
    token_id = id_in(entry, "token_id")
    # No token can make or revoke another, so those entries name the one that they are about.
    if token_id is None or entry.action.startswith("token."):
        return ""
    label = Token.objects.filter(pk=token_id).values_list("label", flat=True).first()
    return f"{token_id} ({label})" if label else str(token_id)


def id_in(entry: AuditEntry, name: str) -> UUID | None:
    try:
        return UUID(str(entry.facts.get(name)))
    except ValueError:
        return None


def in_order(entries: QuerySet[AuditEntry]) -> Iterator[AuditEntry]:
    for batch in in_batches(entries):
        yield from batch


def in_batches(entries: QuerySet[AuditEntry]) -> Iterator[list[AuditEntry]]:
    """The oldest first. It takes constant memory, and holds no cursor open."""
    batch = list(entries.order_by("seq")[:_BATCH])
    while batch:
        yield batch
        batch = list(entries.filter(seq__gt=batch[-1].seq).order_by("seq")[:_BATCH])


def head() -> int:
    """The latest entry's number. It rises with every change that a page shows."""
    return AuditEntry.objects.aggregate(head=Max("seq"))["head"] or 0


def verifications(person: Person) -> list[Verification]:
    require_auditor(person)
    return list(Verification.objects.order_by("-whole"))
