"""Exports the audit trail, as signed JSON Lines or as CSV for a spreadsheet."""

from collections.abc import Iterator

from django.db import transaction

from interlock.audit import decisions, erasures, search, signing, spreadsheets, trail
from interlock.models import AuditEntry, Person
from interlock.protocol import chain, exports, values
from interlock.protocol.states import Owner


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
    if format == "csv":
        entries = entries.filter(seq__lte=own.seq)
        if isinstance(filters, decisions.Filters):
            return spreadsheets.of_decisions(entries)
        return spreadsheets.of_entries(search.in_order(entries))
    rows = erasures.with_erasures(entries, own.seq)
    links = ((entry.link, _correction(entry)) for entry in rows)
    return exports.lines(
        links,
        filters=filters.given,
        last_seal=last_seal,
        key=signing.key(),
        has_erasures=erasures.have_happened(),
    )


def record_of(entry: AuditEntry) -> dict[str, values.Json]:
    """The entry as an export has it."""
    return exports.entry_record(entry.link, _correction(entry))


def _correction(entry: AuditEntry) -> values.Json:
    if not entry.only_approved:
        return None
    return {"decision": entry.decision_made, "edited_by": entry.edited_by}
