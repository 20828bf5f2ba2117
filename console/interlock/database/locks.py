"""A lock for something that may have no row yet."""

from interlock.database import prepared


def lock_key(key: str) -> None:
    """Until the transaction ends. It shares the next round trip."""
    prepared.later("SELECT FROM pg_advisory_xact_lock(hashtextextended(%s, 0))", [key])
