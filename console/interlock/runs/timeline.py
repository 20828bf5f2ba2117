"""A run's history: what was said and what was recorded, in one order."""

from dataclasses import dataclass

from interlock.audit import editors
from interlock.models import AuditEntry, Message, Run


@dataclass(frozen=True)
class Timeline:
    items: list[Message | AuditEntry]
    has_earlier: bool


def timeline(run: Run, limit: int) -> Timeline:
    """The latest `limit` items of a run that the caller has already been allowed to read."""
    said = run.messages.order_by("-created_at")[: limit + 1]
    recorded = editors.marked(AuditEntry.objects.filter(run_id=run.pk)).order_by("-seq")[
        : limit + 1
    ]
    items: list[Message | AuditEntry] = [*list(said)[::-1], *list(recorded)[::-1]]
    items.sort(key=lambda item: item.created_at if isinstance(item, Message) else item.at)
    return Timeline(items[-limit:], len(items) > limit)
