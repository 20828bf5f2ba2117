"""Appends to the audit chain."""

import secrets

from django.db import connection

from interlock.database import prepared
from interlock.governance.masks import masking
from interlock.models import AuditEntry, Run
from interlock.protocol import chain, origins, values
from interlock.protocol.states import Owner

# An arbitrary key for Postgres's advisory locks.
_CHAIN_LOCK = 0x1E7E710C
# Arguments come masked already. These hold whatever a person, a model or a tool wrote.
_FREE_TEXT = ("reason", "message", "error")

_append = prepared.Write("""
    INSERT INTO interlock_auditentry (
        seq, version, at, action, owner, actor, run_id, agent, tool, decision,
        detail, salt, detail_digest, previous_hash, hash
    ) VALUES (
        %(seq)s, %(version)s, %(at)s, %(action)s, %(owner)s, %(actor)s, %(run_id)s, %(agent)s,
        %(tool)s, %(decision)s, %(detail)s, %(salt)s, %(detail_digest)s, %(previous_hash)s, %(hash)s
    )
""")


def lock() -> None:
    """From the next statement until this transaction ends, no other appends an entry."""
    prepared.later("SELECT FROM pg_advisory_xact_lock(%s)", [_CHAIN_LOCK])


def record(
    action: str,
    *,
    owner: Owner,
    actor: str | None = None,
    run: Run | None = None,
    agent: str = "",
    tool: str = "",
    decision: str = "",
    detail: dict[str, object] | None = None,
) -> AuditEntry:
    """Appends an entry. One that a person owns also says by which way and token it came.

    Call it inside the transaction of the change. The chain stays locked until that ends.
    """
    if not connection.in_atomic_block:
        raise RuntimeError("An audit entry must commit together with its change.")
    shown = values.plain(detail or {})
    if owner == Owner.HUMAN:
        shown = origins.current() | shown
    if run and run.masks:
        shown |= masking.hide(run, {name: shown[name] for name in _FREE_TEXT if name in shown})
    lock()
    # A statement of its own: its snapshot must be taken after the lock is won.
    [(at, last_seq, last_hash)] = prepared.execute(
        "SELECT clock_timestamp(), seq, hash FROM (SELECT) AS always LEFT JOIN "
        "(SELECT seq, hash FROM interlock_auditentry ORDER BY seq DESC LIMIT 1) AS head ON true"
    )
    entry = AuditEntry(
        seq=(last_seq or 0) + 1,
        version=chain.VERSION,
        at=at,
        action=action,
        owner=owner.value,
        actor=actor,
        run_id=run.pk if run else None,
        agent=run.agent if run else agent,
        tool=values.storable(tool),
        decision=decision,
        detail=shown,
        salt=secrets.token_hex(16),
        previous_hash=last_hash or chain.GENESIS,
    )
    entry.detail_digest = chain.detail_digest(entry.salt, entry.detail)
    entry.hash = entry.header.hash()
    _append(entry)
    return entry
