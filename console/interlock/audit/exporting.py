"""Exports the audit trail, as signed JSON Lines or as CSV for a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator

from django.db import transaction

from interlock.audit import search, signing, trail
from interlock.models import AuditEntry, Person
from interlock.protocol import chain, exports, values
from interlock.protocol.states import Owner

_HEADER = ("seq", "at", "action", "owner", "actor", "run_id", "agent", "tool")
_DETAILS = ("message", "reason", "proposed_args", "approved_args", "via", "token_id")
# Excel reads a cell as a formula if it starts with one of these, in either width.
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f]*[-=+@\uff0d\uff1d\uff0b\uff20]")
# Excel holds 32,767 UTF-16 units in a cell, and breaks the row on more.
_CELL_UNITS = 32_000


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
