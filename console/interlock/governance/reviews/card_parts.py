"""Stores the parts of cards that were shown, and reads them back against their digests."""

import secrets
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from interlock.audit import trail
from interlock.models import AuditEntry, CardPart, Review, Run
from interlock.models.sightings import MASKED
from interlock.protocol import chain, shown_cards, values
from interlock.protocol.masks import Secrets
from interlock.protocol.shown_cards import Block, Parts
from interlock.protocol.states import Owner
from interlock.protocol.values import Json

_PRUNING = ("thread.pruned", "thread.deleted")


@dataclass(frozen=True)
class Kept:
    """What is left of a part. `masked` has had a value hidden since. `damaged` has no blocks."""

    name: str
    state: Literal["whole", "masked", "pruned", "damaged"]
    blocks: list[Block]


def store(review: Review, parts: Parts, masked: Secrets) -> dict[str, str]:
    """Returns each part's digest. The caller holds the run's lock."""
    stored = list(review.shown_parts.values_list("name", "salt", "digest"))
    digests, new = {}, []
    for name in filter(parts.get, shown_cards.PARTS):
        blocks = _hidden(values.plain([list(block) for block in parts[name]]), masked)
        same = (d for n, salt, d in stored if n == name and chain.detail_digest(salt, blocks) == d)
        if (digest := next(same, None)) is None:
            new.append(_sealed(CardPart(review=review, name=name), blocks))
            digest = new[-1].digest
        digests[name] = digest
    CardPart.objects.bulk_create(new)
    return digests


def _sealed(part: CardPart, blocks: Json) -> CardPart:
    # Always a new salt: with the old one, the old digest would confirm a guess at a masked value.
    part.blocks, part.salt = blocks, secrets.token_hex(16)
    part.digest = chain.detail_digest(part.salt, blocks)
    return part


def _hidden(blocks: Json, masked: Secrets) -> Json:
    return [[kind, masked.hide(text), masked.hide(data), at] for kind, text, data, at in blocks]


def hide(thread_id: UUID, masked: Secrets) -> None:
    """Masks values that have turned out to be secrets. An entry vouches for each new digest."""
    replaced: defaultdict[UUID, dict[str, str]] = defaultdict(dict)
    for part in CardPart.objects.filter(review__run__thread=thread_id):
        # A part that was changed from outside must not get a digest that holds.
        if _holds(part) and (blocks := _hidden(part.blocks, masked)) != part.blocks:
            old = part.digest
            _sealed(part, blocks).save()
            replaced[part.review_id][old] = part.digest
    for review in Review.objects.filter(pk__in=replaced).select_related("run"):
        detail = {"review_id": review.pk, "kind": review.kind, "call": review.call_key}
        detail["parts"] = replaced[review.pk]
        trail.record(MASKED, owner=Owner.POLICY, run=review.run, tool=review.tool, detail=detail)


def forget_conversation(thread_id: UUID) -> None:
    CardPart.objects.filter(review__run__thread=thread_id, name__in=shown_cards.PRUNED).delete()


def read(entry: AuditEntry) -> list[Kept]:
    """The parts that a sighting's entry names."""
    named = entry.facts.get("parts")
    if not isinstance(named, dict):
        return []
    first = {name: str(named[name]) for name in shown_cards.PARTS if name in named}
    latest = dict(first)
    later = AuditEntry.objects.filter(seq__gt=entry.seq)
    for masking in later.filter(run_id=entry.run_id, action=MASKED).order_by("seq"):
        if not masking.damage:
            replaced = masking.facts.get("parts", {})
            latest = {name: replaced.get(digest, digest) for name, digest in latest.items()}
    rows = CardPart.objects.filter(review__run=entry.run_id, digest__in=latest.values())
    found = {part.digest: part for part in rows}
    of_thread = Run.objects.filter(thread__runs=entry.run_id).values("pk")
    was_pruned = later.filter(run_id__in=of_thread, action__in=_PRUNING).exists()
    kept = []
    for name, digest in latest.items():
        part = found.get(digest)
        if part and _holds(part):
            blocks = [Block(*each) for each in part.blocks]
            kept.append(Kept(name, "whole" if digest == first[name] else "masked", blocks))
        elif part is None and was_pruned and name in shown_cards.PRUNED:
            kept.append(Kept(name, "pruned", []))
        else:
            kept.append(Kept(name, "damaged", []))
    return kept


def _holds(part: CardPart) -> bool:
    return chain.detail_digest(part.salt, part.blocks) == part.digest
