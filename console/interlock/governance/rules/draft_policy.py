"""Past tool calls, judged again by other rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from uuid import UUID

from django.db.models import Prefetch

from interlock.governance.masks import masked_values
from interlock.governance.rules import limits, rulebooks
from interlock.models import Agent, Effect, Review, Ruling, Run
from interlock.policy.limits import Tally
from interlock.policy.rules import COMPENSATE, judge_in_memory
from interlock.protocol import facts, schemas
from interlock.protocol.masks import Secrets
from interlock.protocol.rules import BY_DEFAULT, Judgement, Rule
from interlock.protocol.states import EffectKind, ReviewKind
from interlock.protocol.values import Json

_BATCH = 200
_MASKED = "a masked value"


@dataclass(frozen=True)
class _Call:
    at: datetime
    tool: str
    args: Json
    schema: Json
    was: Judgement | None = None


@dataclass(frozen=True, kw_only=True)
class Replayed:
    """No judgement means that no rule matches, and the agent's own gate stands."""

    run_id: UUID
    agent: str
    tool: str
    # Masked.
    args: Json
    was: Judgement | None
    now: Judgement | None

    @property
    def needs_secrets(self) -> bool:
        return self.now is not None and _MASKED in self.now.error + self.now.over_limit

    @property
    def changes(self) -> bool:
        return (self.was and self.was.words) != (self.now and self.now.words)


def start_of_latest(runs: int, since: datetime) -> datetime:
    """`since`, or a later moment if there have been more than this many runs since then."""
    latest = Run.objects.filter(created_at__gte=since).order_by("-created_at")
    moments = list(latest.values_list("created_at", flat=True)[runs - 1 : runs + 1])
    return moments[0] if len(moments) > 1 else since


def replay(
    draft: list[Rule], *, since: datetime, agent: str = "", reads_secrets: bool = True
) -> Iterator[Replayed]:
    """Each call as it was first proposed. Requesters have today's roles and groups.

    Whoever writes the conditions of a draft that `reads_secrets` can find out any masked value.
    """
    published = {
        (name, tool["name"]): tool.get("schema")
        for name, tools in Agent.objects.values_list("name", "tools")
        for tool in tools
    }
    tally = Tally()
    for batch in _batches(since, agent):
        secrets = masked_values.of_threads({run.thread_id for run in batch})
        for run in batch:
            owners = limits.owners_of(run)
            only_read = _read_only_tools(run)
            for call in _calls(run, published):
                args = call.args
                if found := secrets.get(run.thread_id):
                    args = found.reveal(args) if reads_secrets else _unreadable_where(found, args)
                seen = rulebooks.facts_of(run, call.tool, schemas.coerced(call.schema, args))
                now = judge_in_memory(draft, seen, owners, tally, call.at.timestamp())
                if now is None and run.is_outside and call.tool not in only_read:
                    now = BY_DEFAULT
                yield Replayed(
                    run_id=run.pk,
                    agent=run.agent,
                    tool=call.tool,
                    args=call.args,
                    was=call.was,
                    now=now,
                )


def _read_only_tools(run: Run) -> set[str]:
    """Those that were read-only when the run called them."""
    kinds = {(effect.tool, effect.kind) for effect in run.effects.all()}
    kinds |= {(review.tool, review.effect_kind) for review in run.reviews.all()}
    return {tool for tool, kind in kinds if kind == EffectKind.READ_ONLY}


def _batches(since: datetime, agent: str) -> Iterator[list[Run]]:
    effects = Effect.objects.only("run", "call_key", "tool", "args", "kind", "created_at")
    reviews = Review.objects.filter(kind=ReviewKind.TOOL_CALL)
    runs = Run.objects.filter(created_at__gte=since, **{"agent": agent} if agent else {})
    # An erased call has no arguments left to judge.
    runs = runs.filter(thread__erased_at__isnull=True)
    runs = runs.select_related("requester").defer("input", "output", "trace")
    runs = runs.prefetch_related(
        Prefetch("effects", effects.order_by("created_at")),
        Prefetch("reviews", reviews.order_by("-created_at")),
        Prefetch("rulings", Ruling.objects.order_by("-created_at")),
    )
    remaining = runs.order_by("created_at").iterator(_BATCH)
    while batch := list(islice(remaining, _BATCH)):
        yield batch


def _calls(run: Run, published: dict[tuple[str, str], Json]) -> list[_Call]:
    # The best source for each call comes last, and its earliest row last of all.
    calls = {}
    for effect in run.effects.all():
        schema = published.get((run.agent, effect.tool.removeprefix(COMPENSATE)))
        calls[effect.call_key] = _Call(effect.created_at, effect.tool, effect.args, schema)
    for review in run.reviews.all():
        calls[review.question.key] = _Call(
            review.created_at, review.tool, review.args, review.schema
        )
    for each in run.rulings.all():
        calls[each.call_key] = _Call(each.created_at, each.tool, each.facts, None, each.judgement)
    return sorted(calls.values(), key=lambda call: call.at)


def _unreadable_where(found: Secrets, args: Json) -> Json:
    """Marks each argument that holds a masked value."""
    if not isinstance(args, dict):
        return args
    return {
        name: value if found.reveal(value) == value else facts.unreadable(_MASKED)
        for name, value in args.items()
    }
