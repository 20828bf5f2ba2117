"""What people are notified of, where to, and how far a delivery has come."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum


class Event(StrEnum):
    REVIEW_OPENED = "review.opened"
    REVIEW_ESCALATED = "review.escalated"
    REVIEW_HANDED_OVER = "review.handed_over"
    REVIEW_DECIDED = "review.decided"
    REVIEW_EXPIRED = "review.expired"
    OUTCOME_UNKNOWN = "effect.unknown"
    RUN_SUCCEEDED = "run.succeeded"
    RUN_FAILED = "run.failed"
    RUN_CANCELLED = "run.cancelled"


# What an entry gets if it names none. A receiver written for these may choke on any other.
USUAL_EVENTS = (
    Event.REVIEW_OPENED,
    Event.REVIEW_ESCALATED,
    Event.OUTCOME_UNKNOWN,
    Event.RUN_FAILED,
)
CLOSINGS = (Event.REVIEW_DECIDED, Event.REVIEW_EXPIRED)
ENDINGS = (Event.RUN_SUCCEEDED, Event.RUN_FAILED, Event.RUN_CANCELLED)
# Named like an event, this makes a webhook a feed of the whole audit trail.
AUDIT = "audit"


class Channel(StrEnum):
    EMAIL = "email"
    APPRISE = "apprise"
    WEBHOOK = "webhook"


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Destination:
    """A `[[notify]]` entry. It holds the names of variables, and never their values."""

    name: str
    channel: Channel
    events: list[str] = field(default_factory=lambda: [event.value for event in USUAL_EVENTS])
    agents: list[str] = field(default_factory=lambda: ["*"])
    groups: list[str] = field(default_factory=list)
    # Mail without addresses goes to the people who may act.
    addresses: list[str] = field(default_factory=list)
    url: str = ""
    secret: str = ""

    @property
    def is_feed(self) -> bool:
        return AUDIT in self.events


@dataclass(frozen=True)
class Target:
    """The address behind a destination. Several destinations may have the same one."""

    # Of the URL or the mail server.
    digest: str
    # The least time between two messages, from all workers together.
    gap_seconds: float = 0


@dataclass(frozen=True)
class Failure:
    """Why a try failed, in words that are safe to store and show, and what follows from it."""

    reason: str
    # For a refusal that more tries would not change.
    most_tries: int | None = None
    # How long the address is to get no message at all.
    hold_seconds: float = 0
    # The address wants no more messages.
    is_gone: bool = False
    is_too_large: bool = False


@dataclass(frozen=True, kw_only=True)
class Subject:
    """The review that a notice is about. Only `tool` may come from a model."""

    id: str
    kind: str
    status: str
    version: int
    tool: str
    rules: list[str]
    groups: list[str]
    expires_at: datetime | None
    # Whose edit made this version.
    edited_by: str | None = None
    # Only in a notice of a handover.
    handed_to: str = ""
    handed_by: str = ""
    # Only in a notice of a decision. A rule or a function may have made it, too.
    decision: str = ""
    decided_by: str = ""


@dataclass(frozen=True, kw_only=True)
class Notice:
    """All that may leave the console. Arguments, questions and errors are not among it: a value
    in them may yet turn out to be a secret, and a message cannot be called back."""

    id: str
    event: Event
    at: datetime
    agent: str
    run_id: str
    thread_id: str
    link: str
    review: Subject | None = None
    # Its agent is a service. `server` is the MCP server of its review's call, if that has one.
    is_outside: bool = False
    server: str = ""
    address: str = ""
