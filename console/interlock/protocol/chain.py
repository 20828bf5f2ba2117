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
