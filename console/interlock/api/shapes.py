"""The bodies of requests and answers that are not beside their routes."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from ninja import Schema
from pydantic import BaseModel, ConfigDict, Field

from interlock.models import AuditEntry
from interlock.protocol import prices, values
from interlock.protocol.budgets import Budgets
from interlock.protocol.states import (
    EffectKind,
    EffectStatus,
    Owner,
    RunStatus,
)
from interlock.runs import agents, elsewhere, long_texts, progress


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewRun(_Body):
    agent: str = Field(examples=["support"])
    input: Any = Field(examples=[{"messages": [{"role": "user", "content": "Refund A-1001"}]}])
    thread_id: UUID | None = None
    context: dict[str, Any] | None = Field(None, description="The graph's `runtime.context`.")
    config: dict[str, Any] | None = Field(None, examples=[{"recursion_limit": 50}])


class Settlement(_Body):
    type: Literal["happened", "did_not_happen"]
    message: str | None = Field(None, description="The tool's result, or how you checked.")
    tries: int | None = Field(
        None, strict=True, description="The effect's `tries`, as you read it."
    )


class Cancels(_Body):
    run_ids: list[UUID] = Field(max_length=1000)
    reason: str | None = None


class StopScope(_Body):
    agent: str | None = Field(description="Null means all agents.")


class NewStop(StopScope):
    reason: str | None = None


class Reason(_Body):
    reason: str | None = None


class Error(Schema):
    detail: str
    fields: dict[str, str] = Field(description="The problem with each field, by dotted path.")


def _those_set(budgets: dict[str, Any]) -> dict[str, Any]:
    return {name: limit for name, limit in budgets.items() if limit is not None}


class RunElsewhere(Schema):
    thread: str | None = Field(description="Its caller's own text. Null once it is pruned.")
    doors: list[str] = Field(description="By which its calls have come: `api`, `mcp` or both.")
    servers: list[str] = Field(description="The MCP servers that it has called.")
    blocked_at: datetime | None = Field(description="Since when its thread's calls are refused.")


class RunOut(Schema):
    id: UUID
    thread_id: UUID
    agent: str
    status: RunStatus
    output: Any
    error: str | None
    stop_confirmed: bool | None = Field(
        description="Null unless the run is cancelled. Elsewhere, also if no call was in flight."
    )
    elsewhere: RunElsewhere | None = Field(description="Null for an agent that Interlock hosts.")
    spent: dict[str, int | float] = Field(description="So far, by budget. Time is in seconds.")
    budgets: dict[str, int | float | str] = Field(
        description="Empty until a worker has taken the run. A `cost` is an exact decimal."
    )
    cost: dict[str, str] | None = Field(description="By currency. Null if no token has a price.")
    unpriced_tokens: int = Field(description="The cost leaves these out.")
    step: str = Field(description="The tool that it started last, or `model`.")
    runaway_signs: list[str]
    requester: str = Field(validation_alias="requester_name")
    created_at: datetime

    @staticmethod
    def resolve_elsewhere(run: Any) -> dict[str, Any] | None:
        if not run.is_outside:
            return None
        # A list has read this for all its runs.
        where = getattr(run, "where", None) or elsewhere.whereabouts([run])[run.pk]
        return {
            "thread": elsewhere.name_of(where.thread),
            "doors": sorted(set(map(elsewhere.door_of, where.servers))),
            "servers": list(filter(None, where.servers)),
            "blocked_at": where.thread.blocked_at,
        }

    @staticmethod
    def resolve_output(run: Any) -> Any:
        return long_texts.output(run)

    @staticmethod
    def resolve_budgets(run: Any) -> dict[str, Any]:
        return _those_set(run.budgets)

    @staticmethod
    def resolve_cost(run: Any) -> dict[str, str] | None:
        return {run.currency: prices.exact(run.cost)} if run.currency else None

    @staticmethod
    def resolve_runaway_signs(run: Any) -> list[str]:
        return progress.runaway_signs(run)

    @staticmethod
    def resolve_error(run: Any) -> str | None:
        return run.error or None


class EffectOut(Schema):
    id: UUID
    run_id: UUID
    tool: str
    args: Any
    status: EffectStatus
    kind: EffectKind
    tries: int
    idempotency_key: str
    compensated: bool
    created_at: datetime


class MessageOut(Schema):
    id: UUID
    run_id: UUID
    role: str
    text: str
    tool_calls: Any
    active: bool = Field(description="False once it has been rewound.")
    dropped: bool = Field(description="True if the graph has taken it out of its state.")
    can_be_rewound: bool
    created_at: datetime


class RewindOut(Schema):
    messages: int = Field(validation_alias="message_count", description="How many are forgotten.")
    effects_not_undone: list[EffectOut] = Field(validation_alias="effects")


class Outcome(Schema):
    id: UUID
    status: int = Field(description="What a request for this one alone would have answered.")
    detail: str | None


class Outcomes(Schema):
    items: list[Outcome]


class EntryOut(Schema):
    seq: int
    at: datetime
    action: str
    # Not the enum: a row that was changed from outside must still be shown.
    owner: str = Field(examples=[owner.value for owner in Owner])
    actor: str | None
    run_id: UUID | None
    agent: str
    tool: str
    decision: str = Field(validation_alias="decision_made", description="What `actor` decided.")
    edited_by: str | None = Field(description="Who changed the arguments that it is about.")
    detail: Any
    hash: str
    erased_by: int | None = Field(description="The entry that has erased this one's content.")
    damage: str = Field(description="Empty unless the entry differs from its own hash.")

    @staticmethod
    def resolve_detail(entry: AuditEntry) -> Any:
        return values.plain(entry.detail)


class AuditFilters(Schema):
    q: str = Field("", description="Text anywhere in the entry.")
    action: str = ""
    actor: str = ""
    agent: str = ""
    tool: str = ""
    decision: str = ""
    owner: str = ""
    run: str = Field("", description="A run's id, or the start of one.")
    since: str = Field("", description="A day in UTC, such as 2030-12-31.")
    until: str = Field("", description="A day in UTC, which is included.")


class VerificationOut(Schema):
    at: datetime
    entries: int
    erased: int = Field(description="How many of those have had their content erased.")
    problem: str = Field(description="Empty if the chain holds.")


class StopOut(Schema):
    agent: str = Field(description="Empty means all agents.")
    actor: str
    reason: str
    created_at: datetime


class WorkerOut(Schema):
    name: str = Field(validation_alias="worker.name")
    state: str
    running: int
    slots: int = Field(validation_alias="worker.slots")
    agents: list[str] = Field(validation_alias="worker.agents")
    failed_agents: list[str] = Field(validation_alias="worker.failed")
    heartbeat_at: datetime = Field(validation_alias="worker.heartbeat_at")


class AgentOut(Schema):
    name: str
    description: str
    revision: str
    tools: Any
    budgets: Any
    versions: dict[str, str]
    error: str | None

    @staticmethod
    def resolve_tools(agent: Any) -> Any:
        return agents.tools_of(agent)

    @staticmethod
    def resolve_budgets(agent: Any) -> Any:
        return _those_set(vars(Budgets(**agent.budgets)))

    @staticmethod
    def resolve_error(agent: Any) -> str | None:
        return agent.error or None


class Paging(Schema):
    cursor: str | None = Field(None, description="The `next_cursor` of the page before.")
    limit: int = Field(200, ge=1, le=1000)


class Listing(Schema):
    next_cursor: str | None = Field(description="Null on the last page.")


class RunList(Listing):
    items: list[RunOut]
    runaways: int = Field(description="Likely runaways that match the other filters.")


class EffectList(Listing):
    items: list[EffectOut]


class MessageList(Listing):
    items: list[MessageOut]


class EntryList(Listing):
    items: list[EntryOut]


class AgentList(Listing):
    items: list[AgentOut]


class StopList(Listing):
    items: list[StopOut]


class WorkerList(Listing):
    items: list[WorkerOut]
