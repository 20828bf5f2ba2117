"""What people are notified of, where to, and how far a delivery has come."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum


class Event(StrEnum):
    REVIEW_OPENED = "review.opened"
    REVIEW_ESCALATED = "review.escalated"
    OUTCOME_UNKNOWN = "effect.unknown"
    RUN_FAILED = "run.failed"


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
    events: list[str] = field(default_factory=lambda: [event.value for event in Event])
    agents: list[str] = field(default_factory=lambda: ["*"])
    groups: list[str] = field(default_factory=list)
    # Mail without addresses goes to the people who may act.
    addresses: list[str] = field(default_factory=list)
    url: str = ""
    secret: str = ""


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
    address: str = ""
