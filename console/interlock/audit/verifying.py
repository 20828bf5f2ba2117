"""Verifying, sealing and exporting the audit trail."""

import csv
import io
import itertools
import json
import random
import re
from collections.abc import Iterable, Iterator

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock.audit import search, signing, trail
from interlock.models import AuditEntry, Person, Verification
from interlock.protocol import chain, exports, values
from interlock.protocol.states import Owner

# How many sealed entries are checked again with each seal. They take about 25 ms.
_RECHECKED = 500
_HEADER = ("seq", "at", "action", "owner", "actor", "run_id", "agent", "tool")
_DETAILS = ("message", "reason", "proposed_args", "approved_args", "via", "token_id")
# Excel reads a cell as a formula if it starts with one of these, in either width.
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f]*[-=+@\uff0d\uff1d\uff0b\uff20]")
# Excel holds 32,767 UTF-16 units in a cell, and breaks the row on more.
_CELL_UNITS = 32_000


def verify(trusted: Ed25519PublicKey | None = None) -> Verification:
    """Checks every entry, and the seal. A chain that holds is sealed at its head."""
    return _check(whole=True, trusted=trusted)


def seal() -> Verification:
    """Checks what is new since the last seal and some of what is older, and seals if that holds."""
    return _check(whole=False, trusted=None)


def note_damage(seq: int, problem: str) -> None:
    """Records what a reader has come across, as a full check would. The seal then stays put."""
    if not Verification.objects.filter(whole=True).exclude(problem="").exists():
        _store(whole=True, entries=seq - 1, problem=problem)


def _check(*, whole: bool, trusted: Ed25519PublicKey | None) -> Verification:
    walk, problem = chain.Walk(), ""
    try:
        last = signing.last_seal(trusted)
        sealed = (last["seq"], last["hash"]) if last else None
        for start, most in _stretches(sealed[0]) if sealed and not whole else [(0, None)]:
            walk, entries = _walk_after(start, sealed)
            for entry in itertools.islice(search.in_order(entries), most):
                walk.step(entry.link)
        walk.finish()
        if walk.count:
            signing.write_seal(walk.seq, walk.hash)
    except chain.Broken as broken:
        problem = str(broken)
    _store(whole=whole, entries=walk.seq, problem=problem)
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
        return chain.Walk(seal=sealed), entries
    return chain.Walk(seq=seq, hash=start, seal=sealed), entries.filter(seq__gt=seq)


def _store(*, whole: bool, entries: int, problem: str) -> None:
    fields = {"at": Now(), "entries": entries, "problem": problem}
    Verification.objects.update_or_create(whole=whole, defaults=fields)


def export(*, person: Person | None, filters: search.Filters, format: str) -> Iterator[str]:
    """Records the export at once, and then streams it. No person means the command line."""
    entries = search.list_entries(person, filters) if person else filters.apply()
    try:
        last_seal = signing.last_seal()
    except chain.Broken:
        # The entries are still evidence, but this export must not verify.
        last_seal = {"type": "seal", "damaged": True}
    with transaction.atomic():
        own = trail.record(
            "audit.exported",
            owner=Owner.HUMAN,
            actor=person.username if person else None,
            detail={"format": format, "filters": filters.given},
        )
    rows = search.in_order(entries.filter(seq__lte=own.seq))
    if format == "csv":
        return _csv(rows)
    links = ((entry.link, _correction(entry)) for entry in rows)
    return exports.lines(links, filters=filters.given, last_seal=last_seal, key=signing.key())


def _correction(entry: AuditEntry) -> values.Json:
    if not entry.only_approved:
        return None
    return {"decision": entry.decision_made, "edited_by": entry.edited_by}


def _csv(entries: Iterable[AuditEntry]) -> Iterator[str]:
    # Without the mark, Excel reads UTF-8 as the machine's own code page.
    yield "\ufeff" + _row([*_HEADER, "decision", "hash", *_DETAILS, "edited_by", "detail"])
    for entry in entries:
        header = [values.plain(getattr(entry, name)) for name in _HEADER]
        details = [*map(entry.facts.get, _DETAILS), entry.edited_by, entry.detail]
        yield _row([*header, entry.decision_made, entry.hash, *details])


def _row(cells: list[values.Json]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(_cell, cells))
    return line.getvalue()


def _cell(value: values.Json) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = "" if value is None else values.storable(text)
    units = text.encode("utf-16-le")
    if len(units) > 2 * _CELL_UNITS:
        text = units[: 2 * _CELL_UNITS].decode("utf-16-le", "ignore")
        text += " [cut here; the JSON Lines export has all of it]"
    return f"'{text}" if _FORMULA.match(text) else text
