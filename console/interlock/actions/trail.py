"""Verifying, sealing and exporting the audit trail."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.db import transaction
from django.db.models.functions import Now

from interlock import signing
from interlock.actions import audit
from interlock.models import AuditEntry, Person, Verification
from interlock.protocol import chain, exports, values
from interlock.protocol.states import Owner
from interlock.queries import audit as queries

_COLUMNS = ("seq", "at", "action", "owner", "actor", "run_id", "agent", "tool", "decision", "hash")
_DETAILS = ("message", "reason", "proposed_args", "approved_args")
# Excel reads a cell as a formula if it starts with one of these, in either width.
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f]*[-=+@\uff0d\uff1d\uff0b\uff20]")
# Excel holds 32,767 UTF-16 units in a cell, and breaks the row on more.
_CELL_UNITS = 32_000


def verify(trusted: Ed25519PublicKey | None = None) -> Verification:
    """Checks every entry, and the seal. A chain that holds is sealed at its head."""
    return _check(whole=True, trusted=trusted)


def seal() -> Verification:
    """Checks only what is new since the last seal, and seals that."""
    return _check(whole=False, trusted=None)


def _check(*, whole: bool, trusted: Ed25519PublicKey | None) -> Verification:
    walk, problem = chain.Walk(), ""
    try:
        entries = AuditEntry.objects.all()
        if last := signing.last_seal(trusted):
            walk.seal = last["seq"], last["hash"]
            if not whole and entries.filter(seq=last["seq"], hash=last["hash"]).exists():
                walk.seq, walk.hash = walk.seal
                entries = entries.filter(seq__gt=walk.seq)
        for entry in queries.in_order(entries):
            walk.step(entry.link)
        walk.finish()
        if walk.count:
            signing.write_seal(walk.seq, walk.hash)
    except chain.Broken as broken:
        problem = str(broken)
    fields = {"at": Now(), "entries": walk.seq, "problem": problem}
    Verification.objects.update_or_create(whole=whole, defaults=fields)
    if whole and not problem:
        Verification.objects.filter(whole=False).exclude(problem="").delete()
    return Verification.objects.get(whole=whole)


def export(*, person: Person | None, filters: queries.Filters, format: str) -> Iterator[str]:
    """Records the export at once, and then streams it. No person means the command line."""
    entries = queries.list_entries(person, filters) if person else filters.apply()
    try:
        last_seal = signing.last_seal()
    except chain.Broken:
        # The entries are still evidence, but this export must not verify.
        last_seal = {"type": "seal", "damaged": True}
    with transaction.atomic():
        own = audit.record(
            "audit.exported",
            owner=Owner.HUMAN,
            actor=person.username if person else None,
            detail={"format": format, "filters": filters.given},
        )
    rows = queries.in_order(entries.filter(seq__lte=own.seq))
    if format == "csv":
        return _csv(rows)
    links = (entry.link for entry in rows)
    return exports.lines(links, filters=filters.given, last_seal=last_seal, key=signing.key())


def _csv(entries: Iterable[AuditEntry]) -> Iterator[str]:
    # Without the mark, Excel reads UTF-8 as the machine's own code page.
    yield "\ufeff" + _row([*_COLUMNS, *_DETAILS, "detail"])
    for entry in entries:
        columns = [values.plain(getattr(entry, name)) for name in _COLUMNS]
        yield _row([*columns, *map(entry.detail.get, _DETAILS), entry.detail])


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
