"""Takes the content out of audit entries, and puts that on record.

The database does the erasing, in two functions of the migration `erasure`. `interlock_remainder`
says what is left of a detail. `interlock_erase_entries` runs as the table's owner, and does only
what an erasure entry says. So the console's role needs no right to update the trail.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from uuid import UUID

from django.db import connection
from django.db.models import F, Func, QuerySet, TextField
from django.db.models.functions import Cast
from django.db.models.lookups import Contains

from interlock.audit import search, trail
from interlock.models import AuditEntry, Run
from interlock.models.fields import ExactJson
from interlock.protocol import chain
from interlock.protocol.errors import Conflict
from interlock.protocol.states import Owner


def erasable(thread_id: UUID) -> QuerySet[AuditEntry]:
    """The entries that still have content of the thread."""
    runs = list(Run.objects.filter(thread=thread_id).values_list("pk", flat=True))
    of_runs = AuditEntry.objects.filter(run_id__in=runs).exclude(action=chain.ERASURE)
    return (of_runs | _about(thread_id, "thread.updated")).filter(erased_by=None)


def of_thread(thread_id: UUID) -> AuditEntry | None:
    return _about(thread_id, chain.ERASURE).order_by("seq").last()


def _about(thread_id: UUID, action: str) -> QuerySet[AuditEntry]:
    mention = Contains(Cast("detail", TextField()), f'"thread_id":"{thread_id}"')
    return AuditEntry.objects.filter(mention, action=action)


def erase(thread_id: UUID, *, actor: str | None, run: Run | None, **detail: object) -> AuditEntry:
    """Returns the erasure's own entry. The caller holds the thread's lock."""
    # Most of the reading is done before the chain is locked, since that holds up everybody.
    head = search.head()
    named = _remainder_digests(erasable(thread_id).filter(seq__lte=head))
    trail.lock()
    named |= _remainder_digests(erasable(thread_id).filter(seq__gt=head))
    runs = Run.objects.filter(thread=thread_id).order_by("created_at").values_list("pk", flat=True)
    erasure = trail.record(
        chain.ERASURE,
        owner=Owner.HUMAN,
        actor=actor,
        run=run,
        detail={"thread_id": thread_id, **detail, "run_ids": list(runs), "entries": named},
    )
    with connection.cursor() as cursor:
        cursor.execute("SELECT interlock_erase_entries(%s)", [erasure.seq])
    return erasure


def _remainder_digests(entries: QuerySet[AuditEntry]) -> dict[str, str]:
    remainder = Func(F("detail"), function="interlock_remainder", output_field=ExactJson())
    digests = {}
    for entry in search.in_order(entries):
        if entry.damage:
            raise Conflict(f"{entry.damage} An erasure would hide that, so repair the trail first.")
    for seq, left in entries.order_by("seq").values_list("seq", remainder):
        digests[str(seq)] = chain.detail_digest("", left)
    return digests


def finder() -> Callable[[int], chain.Link | None]:
    """For one walk along the chain, in which a thread's entries come close together."""

    @lru_cache(maxsize=64)
    def find(seq: int) -> chain.Link | None:
        erasure = AuditEntry.objects.filter(seq=seq).first()
        return erasure.link if erasure else None

    return find


def prefetch(entries: Iterable[AuditEntry]) -> None:
    """Reads the `erasure` of all these in one query."""
    erased = [entry for entry in entries if entry.erased_by]
    found = AuditEntry.objects.in_bulk({entry.erased_by for entry in erased})
    for entry in erased:
        entry.erasure = found.get(entry.erased_by)


def have_happened() -> bool:
    return AuditEntry.objects.filter(action=chain.ERASURE).exists()


def with_erasures(entries: QuerySet[AuditEntry], last: int) -> Iterator[AuditEntry]:
    """The entries up to number `last`, in order, and the erasures without which they would not
    verify. If one of those is later than `last`, the entries go on as far as that."""
    needed: set[int] = set()
    for entry in search.in_order(entries):
        if entry.seq > last:
            break
        needed.discard(entry.seq)
        yield from _take(needed, before=entry.seq)
        if entry.erased_by and entry.erased_by > entry.seq:
            needed.add(entry.erased_by)
            last = max(last, entry.erased_by)
        yield entry
    yield from _take(needed, before=last + 1)


def _take(needed: set[int], *, before: int) -> Iterator[AuditEntry]:
    due = {seq for seq in needed if seq < before}
    needed -= due
    # Even a query for nothing takes longer to build than an entry takes to export.
    if due:
        yield from search.in_order(AuditEntry.objects.filter(seq__in=due))
