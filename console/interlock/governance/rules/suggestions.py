"""Finds tools that people always approve unchanged, and writes a rule for each."""

import glob
import json
import math
from dataclasses import dataclass

from django.db.models import Count, Max, Min, Q
from django.db.models.functions import Now

from interlock.governance.rules import overview, versions
from interlock.models import Agent, Person, Review
from interlock.policy import rules
from interlock.protocol.decisions import DecisionType
from interlock.protocol.rules import Then
from interlock.protocol.states import EffectKind, ReviewKind, ReviewStatus
from interlock.runs import agents

# Fewer approvals say little about a tool.
_ENOUGH = 10


@dataclass(frozen=True)
class Suggestion:
    agent: str
    tool: str
    approvals: int
    # The limit that it comes with: twice as many calls a day as there have been.
    daily: int

    @property
    def text(self) -> str:
        name, tool, agent = (
            json.dumps(text, ensure_ascii=False)
            for text in (f"{self.agent}: {self.tool}", *map(glob.escape, (self.tool, self.agent)))
        )
        return (
            f'[[rules]]\nname = {name}\nagent = {agent}\ntool = {tool}\nthen = "allow"\n'
            f'limit = {{ at_most = {self.daily}, per = "1d" }}'
        )


def find(person: Person) -> list[Suggestion]:
    overview.require_reader(person)
    # What a grant has approved, nobody has read.
    decided = Review.objects.filter(
        status=ReviewStatus.DECIDED,
        closed_at__gt=Now() - overview.RECENT,
        kind=ReviewKind.TOOL_CALL,
        grant=None,
    )
    is_plain = Q(decision_type=DecisionType.APPROVE) & ~Q(
        effect_kind__in=["", EffectKind.IRREVERSIBLE]
    )
    tools = decided.values_list("run__agent", "tool").annotate(
        total=Count("pk"),
        others=Count("pk", filter=~is_plain),
        span=Max("closed_at") - Min("closed_at"),
    )
    offered = {agent.name: agent for agent in agents.with_services()}
    return [
        Suggestion(agent, tool, total, math.ceil(2 * total / (span.days + 1)))
        for agent, tool, total, _, span in tools.filter(total__gte=_ENOUGH, others=0).order_by(
            "-total"
        )
        if agent in offered and _may_be_allowed(offered[agent], tool)
    ]


def _may_be_allowed(agent: Agent, tool: str) -> bool:
    """Where a rule allows the tool or asks for reviews of it, somebody has thought about it."""
    policy = versions.parsed(agent.policy).policy
    kinds = [row["kind"] for row in agents.tools_of(agent) if row["name"] == tool]
    if EffectKind.IRREVERSIBLE in (*kinds, policy.for_tool(tool).get("effect")):
        return False
    return all(rule.then == Then.DENY for rule in rules.about(policy.rules, agent.name, tool))
