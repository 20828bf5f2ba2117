"""How a person's vote or decision came, and whether they had been shown its card."""

from enum import StrEnum

from interlock.models import AuditEntry
from interlock.protocol.origins import Via
from interlock.protocol.states import Owner


class Sight(StrEnum):
    SHOWN = "shown"
    NOT_SHOWN = "not shown"
    # The release that wrote the entry recorded no sightings.
    UNKNOWN = "unknown"


_TOKEN_WAYS: dict[str, str] = {
    Via.API: "with a token, through the API",
    Via.LANGGRAPH: "with a token, through the Agent Server API",
    Via.CLI: "with a token, on the command line",
}


def is_act(entry: AuditEntry) -> bool:
    """Whether it is a vote or a decision. The last vote has both entries, and counts once."""
    if entry.action == "review.voted":
        return bool(entry.facts.get("still_needed"))
    return entry.action == "review.decided"


def person_of(entry: AuditEntry) -> str | None:
    """A rule that denies an edit closes the review, in an entry that names the editor."""
    return entry.actor if entry.owner == Owner.HUMAN else entry.edited_by


def sight_of(entry: AuditEntry) -> Sight:
    if "shown" not in entry.facts:
        return Sight.UNKNOWN
    return Sight.NOT_SHOWN if entry.facts["shown"] is None else Sight.SHOWN


def seen_seconds(entry: AuditEntry) -> float | None:
    """From when the person was first shown this version of the card."""
    seconds = entry.facts.get("seen_seconds")
    return seconds if isinstance(seconds, int | float) else None


def is_bulk(entry: AuditEntry) -> bool:
    return entry.facts.get("bulk") is True


def is_by_token(entry: AuditEntry) -> bool:
    return str(entry.facts.get("via")) in _TOKEN_WAYS


def in_words(entry: AuditEntry) -> str:
    """To follow "decided". Empty if the entry does not say."""
    via = str(entry.facts.get("via"))
    if via in _TOKEN_WAYS:
        return f"in bulk {_TOKEN_WAYS[via]}" if is_bulk(entry) else _TOKEN_WAYS[via]
    if via == Via.WEB:
        return "on the bulk page" if is_bulk(entry) else "in the console"
    return ""


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
