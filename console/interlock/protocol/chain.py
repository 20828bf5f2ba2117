"""How audit entries are hashed. Stored rows depend on version 1: it must never change."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime

VERSION = 1
GENESIS = "0" * 64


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
    count: int = 0

    def step(self, link: Link) -> None:
        header, seq = link.header, link.header.seq
        follows = seq == self.seq + 1
        if seq <= self.seq:
            raise Broken(f"Entry {seq} was inserted, or is out of order.")
        if not follows and not self.gaps:
            raise Broken(f"Entry {self.seq + 1} is missing, or out of order.")
        if header.hash() != link.hash:
            raise Broken(f"Entry {seq} was changed, moved or inserted.")
        if detail_digest(link.salt, link.detail) != header.detail_digest:
            raise Broken(f"The detail of entry {seq} was changed.")
        if follows and header.previous_hash != self.hash:
            raise Broken(f"Entry {seq} does not follow from entry {self.seq}: one was replaced.")
        if self.seal and self.seal[0] == seq and self.seal[1] != link.hash:
            raise Broken(f"Entry {seq} is not the one that was sealed: the chain was rebuilt.")
        self.seq, self.hash, self.count = seq, link.hash, self.count + 1

    def finish(self) -> None:
        if self.seal and self.seq < self.seal[0] and not self.gaps:
            raise Broken(f"Entry {self.seq + 1} is missing: the seal goes up to {self.seal[0]}.")
