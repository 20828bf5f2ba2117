"""What the journal holds for a call that has happened, when it cannot hold the call's result."""

from interlock.protocol.past_calls import Stored
from interlock.protocol.values import MEGABYTE

# The result could not be encoded, or could not be written.
NOT_KEPT: Stored = ("", b"")
# The format of the words that stand in for a result which is over the limit.
TOO_LARGE = "too_large"


def too_large(size: int, limit_mb: int) -> Stored:
    words = (
        f"RESULT_TOO_LARGE: this call has run, but its result of {size / MEGABYTE:,.1f} MB is over "
        f"the limit of {limit_mb} MB (INTERLOCK_MAX_RESULT_MB), and was not kept. Repeating the "
        "call will not bring the result back."
    )
    return TOO_LARGE, words.encode()


def words_for(stored: Stored | None) -> str:
    """Empty unless the result was too large."""
    return stored[1].decode() if stored and stored[0] == TOO_LARGE else ""
