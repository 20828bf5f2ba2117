"""What each person who decided a call had in front of them, for its evidence page."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

from interlock.audit import ways
from interlock.governance.reviews import card_parts
from interlock.models import AuditEntry
from interlock.models.sightings import SHOWN
from interlock.protocol.shown_cards import Block
from interlock.protocol.values import Json
from interlock.web.presenters import diffs

# Blocks of these kinds that follow one another share a box.
_BOXES = {"rule": "terms", "vote": "terms", "deadline": "terms", "said": "context"}


@dataclass(frozen=True)
class Laid:
    """A block, ready for its template."""

    kind: str
    text: str
    data: Json
    at: datetime | None


@dataclass(frozen=True)
class KeptCard:
    """The card in a sighting's entry."""

    entry: AuditEntry
    boxes: list[tuple[str, list[Laid]]]
    is_masked: bool
    is_pruned: bool
    damaged: list[str]


@dataclass(frozen=True, kw_only=True)
class Decider:
    """`first` is their first sighting of the version, and `card` what they had as they decided."""

    entry: AuditEntry
    name: str
    sight: ways.Sight
    way: str
    is_bulk_page: bool
    took: str
    first: AuditEntry | None
    card: KeptCard | None


def deciders(related: list[AuditEntry]) -> list[Decider]:
    sightings = {entry.seq: entry for entry in related if entry.action == SHOWN}
    return [
        _decider(entry, name, sightings)
        for entry in related
        if ways.is_act(entry) and (name := ways.person_of(entry))
    ]


def _decider(entry: AuditEntry, name: str, sightings: dict[int, AuditEntry]) -> Decider:
    seq, seconds = entry.facts.get("shown"), ways.seen_seconds(entry)
    shown = sightings.get(seq) if isinstance(seq, int) else None
    if shown is None and isinstance(seq, int):
        # One answer settles every card about a lost call, whichever of them was shown.
        shown = AuditEntry.objects.filter(seq=seq, action=SHOWN).first()
    same = (each for each in sightings.values() if shown and _seen(each) == _seen(shown))
    return Decider(
        entry=entry,
        name=name,
        sight=ways.sight_of(entry),
        way=ways.in_words(entry),
        is_bulk_page=ways.is_bulk(entry) and not ways.is_by_token(entry),
        took="" if seconds is None else ways.duration(seconds),
        first=next(same, shown),
        card=card_of(shown) if shown else None,
    )


def _seen(sighting: AuditEntry) -> Json:
    return [sighting.actor, sighting.facts.get("review_id"), sighting.facts.get("version")]


def giving_of(use: AuditEntry) -> int | None:
    """The number of the entry in which the grant was given."""
    given = AuditEntry.objects.filter(run_id=use.run_id, action="grant.created")
    grant_id = use.facts.get("grant_id")
    return next((each.seq for each in given if each.facts.get("grant_id") == grant_id), None)


def card_of(sighting: AuditEntry) -> KeptCard:
    kept = card_parts.read(sighting)
    laid = [_laid(block) for part in kept for block in part.blocks]
    return KeptCard(
        sighting,
        [(box, list(same)) for box, same in groupby(laid, lambda each: _BOXES.get(each.kind, ""))],
        is_masked=any(part.state == "masked" for part in kept),
        is_pruned=any(part.state == "pruned" for part in kept),
        damaged=[part.name for part in kept if part.state == "damaged"],
    )


def _laid(block: Block) -> Laid:
    data = block.data
    if block.kind == "changes":
        data = diffs.changes(*data)
    elif block.kind == "lines":
        data = diffs.between(*data)
    at = None if block.at is None else datetime.fromtimestamp(block.at, UTC)
    return Laid(block.kind, block.text, data, at)
