"""Past tool calls, judged again by other rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from interlock.governance.masks import masked_values
from interlock.governance.rules import rulebooks
from interlock.models import Agent, Run
from interlock.policy.rules import COMPENSATE
from interlock.protocol import schemas
from interlock.protocol.rules import Judgement, Rule
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json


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
    def changes(self) -> bool:
        return (self.was and self.was.words) != (self.now and self.now.words)


def replay(draft: list[Rule], *, since: datetime, agent: str = "") -> Iterator[Replayed]:
    """Each call as it was first proposed. Requesters have today's roles and groups."""
    published = {
        (name, tool["name"]): tool.get("schema")
        for name, tools in Agent.objects.values_list("name", "tools")
        for tool in tools
    }
    runs = Run.objects.filter(created_at__gte=since, **{"agent": agent} if agent else {})
    runs = runs.select_related("requester").defer("input", "output", "trace")
    for run in runs.order_by("created_at").iterator(200):
        found = masked_values.of_thread(run.thread_id)
        # The best source for each call comes last, and its earliest row last of all.
        calls: dict[str, tuple[str, Json, Json, Judgement | None]] = {}
        for effect in run.effects.defer("result").order_by("created_at"):
            schema = published.get((run.agent, effect.tool.removeprefix(COMPENSATE)))
            calls[effect.call_key] = effect.tool, effect.args, schema, None
        for review in run.reviews.filter(kind=ReviewKind.TOOL_CALL).order_by("-created_at"):
            calls[review.question.key] = review.tool, review.args, review.schema, None
        for ruling in run.rulings.order_by("-created_at"):
            calls[ruling.call_key] = ruling.tool, ruling.facts, None, ruling.judgement
        for tool, args, schema, was in calls.values():
            now = rulebooks.judge(draft, run, tool, schemas.coerced(schema, found.reveal(args)))
            yield Replayed(run_id=run.pk, agent=run.agent, tool=tool, args=args, was=was, now=now)
