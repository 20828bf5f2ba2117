"""Checks the database against what a feed's receiver has kept.

An entry's hash covers all before it and outlives an erasure, so the hashes are what is compared.
That the database's entries fit their own hashes is for `verifying.py` to show.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from interlock.models import AuditEntry
from interlock.protocol import exports
from interlock.protocol.values import Json

_BATCH = 200


@dataclass
class Comparison:
    # The numbers of the copy's entries, and of those that its seals are for.
    entries: set[int] = field(default_factory=set)
    seals: set[int] = field(default_factory=set)
    # The numbers at which the database has the copy's hash, another hash, or no entry.
    same: set[int] = field(default_factory=set)
    different: set[int] = field(default_factory=set)
    missing: set[int] = field(default_factory=set)
    # Entries of the copy whose header does not fit their hash, or whose detail not its digest.
    altered: set[int] = field(default_factory=set)
    other_details: set[int] = field(default_factory=set)
    # Seals that the key did not sign.
    foreign_seals: set[int] = field(default_factory=set)

    @property
    def problem(self) -> str:
        """The first place where the two part."""
        if not (self.different or self.missing):
            return ""
        first = min(self.different | self.missing)
        if first in self.missing:
            return (
                f"Entry {first} is missing, and the copy goes up to {max(self.missing)}: "
                "the tail was cut, or an older backup was restored."
            )
        both = " The copy has both versions." if first in self.same else ""
        return (
            f"Entry {first} is not the one that the receiver got: the chain was rebuilt, "
            f"or has gone on from an older backup.{both}"
        )


def compare(records: Iterable[Json], key: Ed25519PublicKey) -> Comparison:
    """Every record counts, so one that was sent again after a rebuild hides no earlier one."""
    found, rest = Comparison(), iter(records)
    while batch := [_noted(found, each, key) for each in itertools.islice(rest, _BATCH)]:
        stored = AuditEntry.objects.filter(seq__in=[seq for seq, _ in batch])
        hashes = dict(stored.values_list("seq", "hash"))
        for seq, hash in batch:
            if seq not in hashes:
                found.missing.add(seq)
            elif hashes[seq] == hash:
                found.same.add(seq)
            else:
                found.different.add(seq)
    return found


def _noted(found: Comparison, record: Json, key: Ed25519PublicKey) -> tuple[int, str]:
    seq = record["seq"]
    if record.get("type") == "seal":
        found.seals.add(seq)
        if not exports.is_signed(record, key):
            found.foreign_seals.add(seq)
    else:
        found.entries.add(seq)
        _check_entry(found, record)
    return seq, record["hash"]


def _check_entry(found: Comparison, record: Json) -> None:
    """As far as the receiver has kept enough of it."""
    try:
        link = exports.link_of({"detail": None, "salt": ""} | record)
        fits = link.header.hash() == link.hash
    except KeyError:
        return
    except (TypeError, ValueError, OverflowError):
        fits = False
    if not fits:
        found.altered.add(record["seq"])
    elif link.salt and link.detail and link.detail_digest != link.header.detail_digest:
        found.other_details.add(record["seq"])
