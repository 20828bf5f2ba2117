"""Entries, decisions and reports as CSV that a spreadsheet opens safely."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from django.db.models import QuerySet

from interlock.audit import decision_rows
from interlock.models import AuditEntry
from interlock.protocol import values

_HEADER = ("seq", "at", "action", "owner", "actor", "run_id", "agent", "tool")
_DETAILS = ("message", "reason", "proposed_args", "approved_args", "via", "token_id")
_CLOSING = ("seq", "at", "actor", "run_id", "agent", "tool")
_DECISION = (
    *("review_id", "kind", "decision", "message", "outcome", "waited_seconds"),
    *("proposed_args", "approved_args", "edited_args", "edited_by", "question", "answer"),
)
# Without it, Excel reads UTF-8 as the machine's own code page.
_MARK = "\ufeff"
# Excel reads a cell as a formula if it starts with one of these, in either width.
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f]*[-=+@\uff0d\uff1d\uff0b\uff20]")
# Excel holds 32,767 UTF-16 units in a cell, and breaks the row on more.
_CELL_UNITS = 32_000


def of_entries(entries: Iterable[AuditEntry]) -> Iterator[str]:
    last = ("edited_by", "erased_by", "detail")
    yield _MARK + _row([*_HEADER, "decision", "hash", *_DETAILS, *last])
    for entry in entries:
        header = [values.plain(getattr(entry, name)) for name in _HEADER]
        details = [*map(entry.facts.get, _DETAILS), entry.edited_by, entry.erased_by, entry.detail]
        yield _row([*header, entry.decision_made, entry.hash, *details])


def of_decisions(entries: QuerySet[AuditEntry]) -> Iterator[str]:
    last = ("rules", "approvers", "erased_by", "damage", "hash", "unused")
    yield _MARK + _row([*_CLOSING, *_DECISION, *last])
    for row in decision_rows.in_order(entries):
        closing = [values.plain(getattr(row.entry, name)) for name in _CLOSING]
        decision = [getattr(row, name) for name in _DECISION]
        names = [", ".join(row.rules), ", ".join(row.approvers)]
        record = [row.entry.erased_by, row.damage, row.entry.hash]
        yield _row([*closing, *decision, *names, *record, row.unused])


def of_records(columns: Sequence[str], records: Iterable[dict[str, values.Json]]) -> Iterator[str]:
    """A column that a record lacks is left empty."""
    yield _MARK + _row(list(columns))
    for record in records:
        yield _row([record.get(name) for name in columns])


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
