"""Spans, made from the entries that end a run, a review or a tool call.

Runs and reviews outlive processes, so no process could hold their spans open. The ids come from
the rows' ids, so a span finds its parent whichever worker sends either, and a repeat is the same.
"""

import hashlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeAlias
from uuid import UUID

from django.db.models import TextField
from django.db.models.functions import Cast, Now

from interlock.governance.masks import masked_values
from interlock.models import AuditEntry, Effect, Review, Run
from interlock.notifications.senders import wording
from interlock.protocol import masks

Attributes: TypeAlias = dict[str, str | int | list[str]]

_RUNS = ("run.succeeded", "run.failed", "run.cancelled")
_REVIEWS = ("review.decided", "review.expired", "review.withdrawn", "grant.used")
_TRIES = ("effect.succeeded", "effect.failed", "effect.unknown")
# These calls have no effect, so their spans have no length.
_OTHER_CALLS = (
    "policy.denied",
    "call.refused",
    "call.unguarded",
    "call.by_provider",
    "call.lapsed",
    "call.withdrawn",
)
_ERRORS = ("run.failed", "effect.failed", "effect.unknown")
# Backends refuse old spans, and a refusal must not hold newer ones up for good.
_STALE = timedelta(days=1)


@dataclass(frozen=True, kw_only=True)
class Span:
    name: str
    run_id: UUID
    id: int
    parent_id: int | None
    start: datetime
    end: datetime
    attributes: Attributes
    is_error: bool


def between(after: int, up_to: int) -> list[Span]:
    entries = AuditEntry.objects.filter(
        seq__gt=after,
        seq__lte=up_to,
        action__in=(*_RUNS, *_REVIEWS, *_TRIES, *_OTHER_CALLS),
        at__gt=Now() - _STALE,
    ).order_by("seq")
    if not entries:
        return []
    runs = Run.objects.only("thread", "created_at", "tokens", "tool_calls", "is_outside").in_bulk(
        {entry.run_id for entry in entries}
    )
    secrets = masked_values.of_threads({run.thread_id for run in runs.values()})
    found = []
    for entry in entries:
        if entry.run_id is None or (run := runs.get(entry.run_id)) is None:
            continue
        # A model chooses a tool's name, and may put a secret in it.
        tool = secrets[run.thread_id].hide(entry.tool) if run.thread_id in secrets else entry.tool
        tool = wording.tool_name(masks.PLACEHOLDER.sub("masked", tool))
        if entry.action in _RUNS:
            found.append(_of_run(entry, run))
        elif entry.action in _REVIEWS:
            found.append(_of_review(entry, run, tool))
        else:
            found.append(_of_call(entry, run, tool))
    return found


def id_of(*names: object) -> int:
    digest = hashlib.sha256("/".join(map(str, names)).encode()).digest()
    return int.from_bytes(digest[:8]) or 1


def _of_run(entry: AuditEntry, run: Run) -> Span:
    attributes: Attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "interlock.tool_calls": run.tool_calls,
    }
    # Interlock does not see the model of an agent that runs elsewhere.
    if not run.is_outside:
        attributes["interlock.tokens"] = run.tokens
    name = f"invoke_agent {entry.agent}"
    return _span(entry, run, name, id_of(run.pk), None, run.created_at, attributes)


def _of_review(entry: AuditEntry, run: Run, tool: str) -> Span:
    review_id = entry.facts.get("review_id")
    row = Review.objects.filter(pk=str(review_id)) if review_id else Review.objects.none()
    kind, start = row.values_list("kind", "created_at").first() or ("", entry.at)
    attributes: Attributes = {
        "gen_ai.tool.name": tool,
        "interlock.review.id": review_id or "",
        "interlock.review.kind": kind,
        "interlock.decision": entry.decision,
        "interlock.rules": entry.facts.get("rules", []),
    }
    name, id_ = f"review {tool or kind}", id_of(review_id or entry.hash)
    return _span(entry, run, name, id_, id_of(run.pk), start, attributes)


def _of_call(entry: AuditEntry, run: Run, tool: str) -> Span:
    attributes: Attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
    id_, parent_id, start = id_of(entry.hash), id_of(run.pk), entry.at
    if entry.action == "policy.denied":
        attributes["interlock.rules"] = [entry.facts.get("rule", "")]
    if entry.action in _TRIES and (effect_id := entry.facts.get("effect_id")):
        attributes |= {"interlock.effect.id": effect_id, "interlock.try": entry.facts.get("try", 1)}
        id_, start = _try_of(effect_id, entry) or (id_, start)
        # The call of a subagent lies within the call that runs the subagent.
        outer_id = Effect.objects.filter(pk=effect_id).values_list("outer_id", flat=True).first()
        if outer_id and (outer := _try_of(str(outer_id), entry)):
            parent_id = outer[0]
    return _span(entry, run, f"execute_tool {tool}", id_, parent_id, start, attributes)


def _try_of(effect_id: str, before: AuditEntry) -> tuple[int, datetime] | None:
    """The span id and the start of the effect's latest try. A pause does not end a try."""
    starts = AuditEntry.objects.alias(text=Cast("detail", TextField())).filter(
        run_id=before.run_id,
        seq__lt=before.seq,
        action="effect.started",
        text__contains=f'"effect_id":"{effect_id}"',
    )
    found = starts.order_by("-seq").values_list("seq", "at").first()
    return (id_of(effect_id, found[0]), found[1]) if found else None


def _span(
    entry: AuditEntry,
    run: Run,
    name: str,
    id_: int,
    parent_id: int | None,
    start: datetime,
    attributes: Attributes,
) -> Span:
    attributes |= {
        "gen_ai.agent.name": entry.agent,
        "gen_ai.conversation.id": str(run.thread_id),
        "interlock.run.id": str(run.pk),
        "interlock.outcome": entry.action,
        "interlock.owner": entry.owner,
        "interlock.audit.seq": entry.seq,
    }
    if run.is_outside:
        attributes["interlock.elsewhere"] = True
    return Span(
        name=name,
        run_id=run.pk,
        id=id_,
        parent_id=parent_id,
        start=min(start, entry.at),
        end=entry.at,
        attributes={key: value for key, value in attributes.items() if value not in ("", [])},
        is_error=entry.action in _ERRORS,
    )
