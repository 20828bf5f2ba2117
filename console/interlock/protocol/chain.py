"""How audit entries are hashed. Stored rows depend on version 1: it must never change."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

VERSION = 1
GENESIS = "0" * 64
# The action of the entry that names erased entries.
ERASURE = "thread.erased"


@dataclass(frozen=True, kw_only=True)
class Header:
    """All that an entry's hash covers. The detail is covered through its salted digest, so
    that detail and salt can be erased without breaking the chain."""

    version: int
    seq: int
    at: datetime
    action: str
    owner: str
    actor: str | None
    run_id: str | None
    agent: str
    tool: str
    decision: str
    detail_digest: str
    previous_hash: str

    def hash(self) -> str:
        fields = [
            self.version,
            self.seq,
            self.at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            self.action,
            self.owner,
            self.actor,
            self.run_id,
            self.agent,
            self.tool,
            self.decision,
            self.detail_digest,
            self.previous_hash,
        ]
        return hashlib.sha256(json.dumps(fields, separators=(",", ":")).encode()).hexdigest()


def detail_digest(salt: str, detail: object) -> str:
    text = json.dumps(detail, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(f"{salt}{text}".encode()).hexdigest()


@dataclass(frozen=True)
class Link:
    header: Header
    detail: object
    salt: str
    hash: str
    # The erasure that has taken its content. `detail` is then what is left, and `salt` is empty.
    erased_by: int | None = None

    @property
    def detail_digest(self) -> str:
        return detail_digest(self.salt, self.detail)


class Broken(Exception):
    """The message names the first place where the chain does not hold."""


@dataclass(kw_only=True)
class Walk:
    """Checks entries in order, from the one after `seq`. `seal` is a signed number and hash."""

    seq: int = 0
    hash: str = GENESIS
    seal: tuple[int, str] | None = None
    # A filtered export leaves entries out.
    gaps: bool = False
    # Finds an erasure by its number. Without it, an erased entry waits for the walk to get there.
    erasure_at: Callable[[int], Link | None] | None = None
    count: int = 0
    erased: int = 0
    # For each erasure ahead, the number and the digest of the entries that rely on it.
    _waiting: dict[int, dict[int, str]] = field(default_factory=dict, init=False)

    def step(self, link: Link) -> None:
        header, seq = link.header, link.header.seq
        follows = seq == self.seq + 1
        if seq <= self.seq:
            raise Broken(f"Entry {seq} was inserted, or is out of order.")
        if not follows and not self.gaps:
            raise Broken(f"Entry {self.seq + 1} is missing, or out of order.")
        if header.hash() != link.hash:
            raise Broken(f"Entry {seq} was changed, moved or inserted.")
        self._check_detail(link)
        if follows and header.previous_hash != self.hash:
            raise Broken(f"Entry {seq} does not follow from entry {self.seq}: one was replaced.")
        if self.seal and self.seal[0] == seq and self.seal[1] != link.hash:
            raise Broken(f"Entry {seq} is not the one that was sealed: the chain was rebuilt.")
        for erased_seq, digest in self._waiting.pop(seq, {}).items():
            _require_named(erased_seq, digest, link)
        self.seq, self.hash, self.count = seq, link.hash, self.count + 1

    def _check_detail(self, link: Link) -> None:
        seq = link.header.seq
        if link.erased_by is None:
            if link.detail_digest != link.header.detail_digest:
                raise Broken(f"The detail of entry {seq} was changed.")
            return
        if self.erasure_at:
            _require_named(seq, link.detail_digest, self.erasure_at(link.erased_by))
        else:
            self._waiting.setdefault(link.erased_by, {})[seq] = link.detail_digest
        self.erased += 1

    def finish(self) -> None:
        if self._waiting:
            raise _not_on_record(min(min(entries) for entries in self._waiting.values()))
        if self.seal and self.seq < self.seal[0] and not self.gaps:
            raise Broken(f"Entry {self.seq + 1} is missing: the seal goes up to {self.seal[0]}.")


def _require_named(seq: int, digest: str, erasure: Link | None) -> None:
    """An erasure names each entry that it has erased, with the digest of what is left of it."""
    if erasure is None or erasure.header.action != ERASURE or erasure.header.seq <= seq:
        raise _not_on_record(seq)
    match erasure.detail:
        case {"entries": dict(named)} if str(seq) in named:
            if named[str(seq)] != digest:
                raise Broken(f"The detail of entry {seq} was changed after its erasure.")
        case _:
            raise _not_on_record(seq)


def _not_on_record(seq: int) -> Broken:
    return Broken(f"The detail of entry {seq} is missing, and no erasure names it.")
