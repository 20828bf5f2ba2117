"""The states of runs, reviews and effects, and who may move a run between them."""

from enum import StrEnum


class Role(StrEnum):
    REQUESTER = "requester"
    REVIEWER = "reviewer"
    OPERATOR = "operator"
    AUDITOR = "auditor"
    ADMIN = "admin"


class Owner(StrEnum):
    """Who made a transition."""

    MODEL = "model"
    WORKFLOW = "workflow"
    POLICY = "policy"
    HUMAN = "human"
    EXECUTOR = "executor"


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    CANCELLING = "cancelling"
    CANCELLED = "cancelled"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


class ReviewKind(StrEnum):
    TOOL_CALL = "tool_call"
    QUESTION = "question"
    BREAKPOINT = "breakpoint"
    UNKNOWN_OUTCOME = "unknown_outcome"


class ReviewStatus(StrEnum):
    PENDING = "pending"
    DECIDED = "decided"
    WITHDRAWN = "withdrawn"
    EXPIRED = "expired"


class EffectStatus(StrEnum):
    STARTED = "started"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"


class EffectKind(StrEnum):
    """What a tool does to the world."""

    UNDECLARED = "undeclared"
    IRREVERSIBLE = "irreversible"
    IDEMPOTENT = "idempotent"
    READ_ONLY = "read_only"

    @property
    def is_safe_to_repeat(self) -> bool:
        return self in (EffectKind.READ_ONLY, EffectKind.IDEMPOTENT)

    @classmethod
    def declarable(cls) -> list[str]:
        return [kind.value for kind in cls if kind != cls.UNDECLARED]


# A thread has at most one run in these states.
ACTIVE = (RunStatus.RUNNING, RunStatus.WAITING, RunStatus.CANCELLING)
ENDED = (RunStatus.CANCELLED, RunStatus.SUCCEEDED, RunStatus.FAILED)

# A database trigger is generated from these two tables, so changing one needs a migration.
TRANSITIONS: dict[tuple[RunStatus, RunStatus], tuple[Owner, ...]] = {
    (RunStatus.QUEUED, RunStatus.RUNNING): (Owner.EXECUTOR,),
    (RunStatus.QUEUED, RunStatus.CANCELLED): (Owner.HUMAN, Owner.POLICY),
    (RunStatus.QUEUED, RunStatus.FAILED): (Owner.EXECUTOR, Owner.POLICY),
    (RunStatus.RUNNING, RunStatus.QUEUED): (Owner.EXECUTOR,),
    (RunStatus.RUNNING, RunStatus.WAITING): (Owner.WORKFLOW, Owner.POLICY, Owner.EXECUTOR),
    (RunStatus.RUNNING, RunStatus.SUCCEEDED): (Owner.WORKFLOW,),
    (RunStatus.RUNNING, RunStatus.FAILED): (
        Owner.MODEL,
        Owner.WORKFLOW,
        Owner.POLICY,
        Owner.EXECUTOR,
    ),
    (RunStatus.RUNNING, RunStatus.CANCELLING): (Owner.HUMAN, Owner.POLICY),
    (RunStatus.WAITING, RunStatus.QUEUED): (Owner.HUMAN, Owner.POLICY),
    (RunStatus.WAITING, RunStatus.CANCELLED): (Owner.HUMAN, Owner.POLICY),
    (RunStatus.WAITING, RunStatus.FAILED): (Owner.EXECUTOR, Owner.POLICY),
    (RunStatus.CANCELLING, RunStatus.CANCELLED): (Owner.EXECUTOR,),
}
# An agent that runs elsewhere is never queued, and may have calls in flight while one waits.
OUTSIDE_TRANSITIONS: dict[tuple[RunStatus, RunStatus], tuple[Owner, ...]] = {
    (RunStatus.WAITING, RunStatus.RUNNING): (Owner.HUMAN, Owner.POLICY, Owner.EXECUTOR),
    (RunStatus.WAITING, RunStatus.CANCELLING): (Owner.HUMAN, Owner.POLICY),
}
