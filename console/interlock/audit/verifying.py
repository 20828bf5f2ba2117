"""Checks that the audit chain is whole, and seals its head."""

import itertools
import random
from collections.abc import Callable

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock.audit import erasures, seals, search, signing
from interlock.models import AuditEntry, Verification
from interlock.protocol import chain

# How many sealed entries are checked again with each seal. They take about 25 ms.
_RECHECKED = 500
# How many entries are checked between two reports.
_REPORTED = 5000

# Gets the number of the entry that a check has reached.
Report = Callable[[int], object]


def verify(trusted: Ed25519PublicKey | None = None, report: Report | None = None) -> Verification:
    """Checks every entry, and the seal. A chain that holds is sealed at its head."""
    return _check(whole=True, trusted=trusted, report=report)


def seal() -> Verification:
    """Checks what is new since the last seal and some of what is older, and seals if that holds."""
    return _check(whole=False, trusted=None)


def note_damage(seq: int, problem: str) -> None:
    """Records what a reader has come across, as a full check would. The seal then stays put."""
    if not Verification.objects.filter(whole=True).exclude(problem="").exists():
        _store(whole=True, entries=seq - 1, problem=problem)


def _check(
    *, whole: bool, trusted: Ed25519PublicKey | None, report: Report | None = None
) -> Verification:
    walk, problem = chain.Walk(), ""
    try:
        last = signing.last_seal(trusted)
        sealed = (last["seq"], last["hash"]) if last else None
        for start, most in _stretches(sealed[0]) if sealed and not whole else [(0, None)]:
            walk, entries = _walk_after(start, sealed)
            for entry in itertools.islice(search.in_order(entries), most):
                walk.step(entry.link)
                if report and walk.count % _REPORTED == 0:
                    report(walk.seq)
        walk.finish()
        if walk.count:
            seals.write(walk.seq, walk.hash)
    except chain.Broken as broken:
        problem = str(broken)
    _store(whole=whole, entries=walk.seq, problem=problem, erased=walk.erased)
    if whole and not problem:
        Verification.objects.filter(whole=False).exclude(problem="").delete()
    return Verification.objects.get(whole=whole)


def _stretches(sealed_seq: int) -> list[tuple[int, int | None]]:
    """What to check before sealing: after which entry each stretch starts, and its length.

    First come the places where the chain is known to break, then one by chance, so that a change
    to an old entry is found in time. The last runs from the sealed entry to the head.
    """
    known = Verification.objects.exclude(problem="").values_list("entries", flat=True)
    by_chance = random.randrange(0, sealed_seq, _RECHECKED)
    return [*((start, _RECHECKED) for start in (*known, by_chance)), (sealed_seq - 1, None)]


def _walk_after(
    seq: int, sealed: tuple[int, str] | None
) -> tuple[chain.Walk, QuerySet[AuditEntry]]:
    """A walk and its entries. If there is no entry `seq`, they start at the beginning."""
    entries = AuditEntry.objects.all()
    start = entries.filter(seq=seq, seq__gt=0).values_list("hash", flat=True).first()
    if start is None:
        return chain.Walk(seal=sealed, erasure_at=erasures.finder()), entries
    walk = chain.Walk(seq=seq, hash=start, seal=sealed, erasure_at=erasures.finder())
    return walk, entries.filter(seq__gt=seq)


def _store(*, whole: bool, entries: int, problem: str, erased: int = 0) -> None:
    fields = {"at": Now(), "entries": entries, "erased": erased, "problem": problem}
    Verification.objects.update_or_create(whole=whole, defaults=fields)
