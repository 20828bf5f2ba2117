"""Puts a period's report together, for its page and as CSV."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from django.db import transaction

from interlock.audit import search, spreadsheets, trail
from interlock.audit.oversight import figures, signs, unseen_calls
from interlock.audit.oversight.cases import By, Tag
from interlock.audit.oversight.figures import Figures
from interlock.audit.oversight.periods import Period
from interlock.audit.oversight.unseen_calls import Unseen
from interlock.models import Person
from interlock.protocol import values
from interlock.protocol.states import Owner
from interlock.protocol.values import Json

_LATEST_UNSEEN = 20
_SHARES = (Tag.IN_BULK, Tag.BY_TOKEN, Tag.BY_GRANT, Tag.WITHOUT_CARD)
_COLUMNS = (
    *("section", "name", "since", "until", "time_zone"),
    *(tag.value for tag in Tag),
    *(f"{tag}_share" for tag in _SHARES),
    *("median_seconds", "finding", "threshold", "entry", "at", "run_id"),
)


@dataclass(frozen=True)
class Report:
    figures: Figures
    findings: list[signs.Finding]
    unseen: int
    # The newest first.
    latest_unseen: list[Unseen]
    # Irreversible calls of which the record does not say whether anybody saw them.
    uncertain: int


def of(person: Person, period: Period) -> Report:
    search.require_auditor(person)
    found = figures.of(period)
    latest: deque[Unseen] = deque(maxlen=_LATEST_UNSEEN)
    unseen = uncertain = 0
    for call in unseen_calls.within(period):
        if call.is_certain:
            unseen += 1
            latest.appendleft(call)
        else:
            uncertain += 1
    return Report(found, signs.among(found), unseen, list(latest), uncertain)


def export(person: Person, period: Period) -> Iterator[str]:
    """Records the export at once, and then streams it."""
    search.require_auditor(person)
    days = period.filters | {"time_zone": period.zone}
    with transaction.atomic():
        detail: dict[str, object] = {"format": "csv", "period": days}
        trail.record("oversight.exported", owner=Owner.HUMAN, actor=person.username, detail=detail)
    rows = _rows(figures.of(period), unseen_calls.within(period))
    return spreadsheets.of_records(_COLUMNS, (row | days for row in rows))


def _rows(found: Figures, unseen: Iterator[Unseen]) -> Iterator[dict[str, Json]]:
    if found.damaged:
        yield {"section": "damage", "finding": "This entry was changed.", "entry": found.damaged}
    for tally in (each for by in By for each in found.by(by)):
        shares = {f"{tag}_share": tally.share(tag) for tag in _SHARES}
        yield {
            "section": tally.group.by.value,
            "name": tally.group.name,
            **{tag.value: tally.counts[tag] for tag in Tag},
            **{name: share and round(share, 4) for name, share in shares.items()},
            "median_seconds": tally.median_seconds,
        }
    for finding in signs.among(found):
        yield {
            "section": "sign",
            "name": finding.reviewer,
            "finding": f"{finding.sign.title}: {finding.words}",
            "threshold": finding.sign.threshold,
        }
    for call in unseen:
        yield {
            "section": "unseen_call" if call.is_certain else "perhaps_unseen_call",
            "name": call.start.tool,
            "finding": call.why,
            "entry": call.start.seq,
            "at": values.plain(call.start.at),
            "run_id": values.plain(call.start.run_id),
        }
