"""Reading and checking the audit trail."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import Max, QuerySet

from interlock import access
from interlock.models import AuditEntry, Person
from interlock.protocol import chain
from interlock.protocol.errors import Invalid, NotFound


def list_entries(
    person: Person,
    *,
    run: UUID | str | None = None,
    action: str | None = None,
    actor: str | None = None,
    owner: str | None = None,
) -> QuerySet[AuditEntry]:
    access.require(access.may_audit(person), "reading the audit trail needs the auditor role")
    wanted = {
        "run_id__range": run and _ids_starting(str(run)),
        "action": action,
        "actor__iexact": actor,
        "owner": owner,
    }
    return AuditEntry.objects.filter(**{k: v for k, v in wanted.items() if v})


def _ids_starting(start: str) -> tuple[UUID, UUID]:
    """The table shows only the first characters of a run's id, so those must do as a filter."""
    digits = start.replace("-", "")
    try:
        return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))
    except ValueError:
        raise Invalid.at({"run": "This is not a run's id, or the start of one."}) from None


def get_entry(person: Person, seq: int) -> AuditEntry:
    entry = list_entries(person).filter(seq=seq).first()
    if entry is None:
        raise NotFound(f"There is no audit entry {seq}.")
    return entry


def head() -> int:
    """The latest entry's number. It rises with every change that a page shows."""
    return AuditEntry.objects.aggregate(head=Max("seq"))["head"] or 0


@dataclass(frozen=True)
class Verification:
    entries: int
    problem: str = ""


def verify() -> Verification:
    count, previous = 0, chain.GENESIS
    while batch := list(AuditEntry.objects.filter(seq__gt=count).order_by("seq")[:1000]):
        for entry in batch:
            if problem := _problem(entry, count + 1, previous):
                return Verification(count, problem)
            count, previous = entry.seq, entry.hash
    if AuditEntry.objects.filter(seq__lt=1).exists():
        return Verification(count, "An entry was inserted before entry 1.")
    return Verification(count)


def _problem(entry: AuditEntry, seq: int, previous: str) -> str:
    if entry.seq != seq:
        return f"Entry {seq} is missing."
    if entry.header.hash() != entry.hash:
        return f"Entry {seq} was changed."
    if chain.detail_digest(entry.salt, entry.detail) != entry.detail_digest:
        return f"The detail of entry {seq} was changed."
    if entry.previous_hash != previous:
        return f"Entry {seq} does not follow from the entry before it."
    return ""
