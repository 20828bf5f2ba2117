"""The bodies of the API's requests and answers."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from ninja import Schema
from pydantic import BaseModel, ConfigDict, Field

from interlock.governance.rules import rulebooks
from interlock.models import AuditEntry, Review
from interlock.protocol import values
from interlock.protocol.states import (
    EffectKind,
    EffectStatus,
    Owner,
    ReviewKind,
    ReviewStatus,
    RunStatus,
)
from interlock.runs import progress


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewRun(_Body):
    agent: str = Field(examples=["support"])
    input: Any = Field(examples=[{"messages": [{"role": "user", "content": "Refund A-1001"}]}])
    thread_id: UUID | None = None
    context: dict[str, Any] | None = Field(None, description="The graph's `runtime.context`.")
    config: dict[str, Any] | None = Field(None, examples=[{"recursion_limit": 50}])


class NewDecision(_Body):
    type: str = Field(description="One of the review's `allowed`.", examples=["approve"])
    args: dict[str, Any] | None = Field(None, description="To edit: all of the call's arguments.")
    message: str | None = Field(None, description="A reason, or the text that answers a call.")
    value: Any = Field(None, description="To respond to a question: any JSON.")
    version: int = Field(1, strict=True, description="The version of the review that you read.")


class Decisions(_Body):
    review_ids: list[UUID] = Field(max_length=1000)
    type: str = Field(examples=["did_not_happen"])
    message: str | None = None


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


class RunOut(Schema):
    id: UUID
    thread_id: UUID
    agent: str
    status: RunStatus
    output: Any
    error: str | None
    stop_confirmed: bool | None = Field(description="Null unless the run is cancelled.")
    spent: dict[str, int | float] = Field(description="So far, by budget. Time is in seconds.")
    budgets: dict[str, int | float] = Field(description="Empty until a worker has taken the run.")
    step: str = Field(description="The tool that it started last, or `model`.")
    runaway_signs: list[str]
    requester: str = Field(validation_alias="requester_name")
    created_at: datetime

    @staticmethod
    def resolve_runaway_signs(run: Any) -> list[str]:
        return progress.runaway_signs(run)

    @staticmethod
    def resolve_error(run: Any) -> str | None:
        return run.error or None


class TermsOut(Schema):
    name: str = Field(validation_alias="rule")
    approvals: int
    groups: list[str] = Field(description="Empty means any reviewer.")
    allow_requester: bool
    require_reason: bool
    votes: list[str] = Field(description="Who has approved this version.")


class ReviewOut(Schema):
    id: UUID
    run_id: UUID
    kind: ReviewKind
    status: ReviewStatus
    version: int
    tool: str | None
    args: Any = Field(validation_alias="open_args", description="With an edit that awaits votes.")
    value: Any
    allowed: list[str]
    repeat_of: UUID | None = Field(validation_alias="repeat_of_id")
    effect_id: UUID | None = Field(description="The effect that an `unknown_outcome` is about.")
    description: str
    decision: str | None = Field(description="`edit` if edited arguments were approved.")
    decided_by: str | None = Field(description="Who closed it, which need not be its editor.")
    edited_by: str | None = Field(description="Who last changed the arguments.")
    approved_args: Any = Field(description="What may run. Null unless a call was approved.")
    message: str | None = Field(description="The reason or the answer that closed it.")
    rules: list[TermsOut] = Field(description="Each must be met.")
    rule_error: str = Field(description="Why a rule's condition could not be evaluated.")
    expires_at: datetime | None
    created_at: datetime

    @staticmethod
    def resolve_rules(review: Review) -> list[dict[str, Any]]:
        return [
            vars(terms)
            | {"groups": terms.groups, "votes": [vote.person.username for vote in votes]}
            for terms, votes in rulebooks.tally(review)
        ]

    @staticmethod
    def resolve_tool(review: Review) -> str | None:
        return review.tool or None

    @staticmethod
    def resolve_decision(review: Review) -> str | None:
        return review.decision_type or None

    @staticmethod
    def resolve_approved_args(review: Review) -> Any:
        decision = review.decision
        return review.approved_args if decision and decision.lets_it_run else None

    @staticmethod
    def resolve_message(review: Review) -> str | None:
        return review.decision_message or None

    @staticmethod
    def resolve_decided_by(review: Review) -> str | None:
        return review.closed_by if review.decision_type else None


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
    def resolve_error(agent: Any) -> str | None:
        return agent.error or None


class Paging(Schema):
    cursor: str | None = Field(None, description="The `next_cursor` of the page before.")
    limit: int = Field(200, ge=1, le=1000)


class _List(Schema):
    next_cursor: str | None = Field(description="Null on the last page.")


class RunList(_List):
    items: list[RunOut]


class ReviewList(_List):
    items: list[ReviewOut]


class EffectList(_List):
    items: list[EffectOut]


class MessageList(_List):
    items: list[MessageOut]


class EntryList(_List):
    items: list[EntryOut]


class AgentList(_List):
    items: list[AgentOut]


class StopList(_List):
    items: list[StopOut]


class WorkerList(_List):
    items: list[WorkerOut]
