"""Reading the audit trail."""

import dataclasses
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from uuid import UUID

from django.db.models import Max, Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from interlock.accounts import access
from interlock.audit import editors, signing
from interlock.models import AuditEntry, Effect, Person, Token, Verification
from interlock.protocol import values
from interlock.protocol.chain import Broken
from interlock.protocol.errors import Invalid, NotFound

_BATCH = 500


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
            entries = entries.filter(_condition(name, text))
        return entries


FILTER_NAMES = [field.name for field in dataclasses.fields(Filters)]


def _condition(name: str, text: str) -> Q:
    match name:
        case "q":
            found = Q()
            # The detail is stored as ASCII, in which Postgres cannot fold other letters' case.
            for form in {text, text.lower(), text.upper(), text.title()}:
                found |= Q(text__icontains=json.dumps(form)[1:-1])
            for column in ("action", "actor", "agent", "tool"):
                found |= Q(**{f"{column}__icontains": text})
            return found
        case "run":
            return Q(run_id__range=_ids_starting(text))
        case "since":
            return Q(at__gte=_midnight(name, text, 0))
        case "until":
            return Q(at__lt=_midnight(name, text, 1))
        case "decision":
            return editors.decided_as(text)
        case "actor":
            return Q(actor__iexact=text)
    return Q(**{name: text})


def _ids_starting(start: str) -> tuple[UUID, UUID]:
    """The table shows only the first characters of a run's id, so those must do as a filter."""
    digits = start.replace("-", "")
    try:
        return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))
    except ValueError:
        raise Invalid.at({"run": "This is not a run's id, or the start of one."}) from None


def _midnight(name: str, text: str, days_later: int) -> datetime:
    problem = "This is not a date. Write it like 2030-12-31."
    if re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d+", text):
        problem = (
            "This is not clear, as either number could be the month. Write it like 2030-12-31."
        )
    try:
        year, month, day = map(int, re.split("[-/.]", text))
        if year > 1000:
            chosen = date(year, month, day) + timedelta(days_later)
            return datetime.combine(chosen, time(), timezone.get_current_timezone())
    except (ValueError, OverflowError):
        pass
    raise Invalid.at({name: problem})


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
        if isinstance(entry.facts.get("args"), str) and (effect_id := _id_in(entry, "effect_id"))
    ]
    rows = Effect.objects.filter(pk__in=[effect_id for _, effect_id in bare])
    args = dict(rows.values_list("pk", "args"))
    for entry, effect_id in bare:
        entry.facts = entry.facts | {"args": args.get(effect_id, entry.facts["args"])}


def token_used(entry: AuditEntry) -> str:
    """The id of the token that the act came with, and its label unless it has been revoked."""
    token_id = _id_in(entry, "token_id")
    # No token can make or revoke another, so those entries name the one that they are about.
    if token_id is None or entry.action.startswith("token."):
        return ""
    label = Token.objects.filter(pk=token_id).values_list("label", flat=True).first()
    return f"{token_id} ({label})" if label else str(token_id)


def _id_in(entry: AuditEntry, name: str) -> UUID | None:
    try:
        return UUID(str(entry.facts.get(name)))
    except ValueError:
        return None


def in_order(entries: QuerySet[AuditEntry]) -> Iterator[AuditEntry]:
    """In batches, so that it takes constant memory and holds no cursor open."""
    batch = list(entries.order_by("seq")[:_BATCH])
    while batch:
        yield from batch
        batch = list(entries.filter(seq__gt=batch[-1].seq).order_by("seq")[:_BATCH])


def head() -> int:
    """The latest entry's number. It rises with every change that a page shows."""
    return AuditEntry.objects.aggregate(head=Max("seq"))["head"] or 0


def verifications(person: Person) -> list[Verification]:
    require_auditor(person)
    return list(Verification.objects.order_by("-whole"))
