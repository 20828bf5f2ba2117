"""What a worker and its executors say to each other.

An executor holds no Django connection: a tool that keeps the GIL would freeze it in the middle
of a transaction, holding the locks that a cancel needs. It asks its worker instead.
"""

import uuid
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from interlock.protocol.interrupts import Question, Shape
from interlock.protocol.options import Options
from interlock.protocol.past_calls import Past, Stored
from interlock.protocol.pieces import Piece, Reference
from interlock.protocol.prices import Used
from interlock.protocol.states import EffectKind, EffectStatus
from interlock.protocol.values import Json
from interlock.protocol.verdicts import (
    Allowance,
    Amend,
    Barred,
    Halt,
    Held,
    Replay,
    Tell,
    Verdict,
)

Reply = TypeVar("Reply")


@dataclass(frozen=True, kw_only=True)
class Proposed:
    """A tool call in a model's reply."""

    # The same in every graph that its message is passed to.
    id: str
    # The call's key, if a tool node of the model's own graph runs it.
    key: str
    namespace: str
    tool: str
    args: Json
    # The id under which it may be on the record already.
    copy_of: str = ""


@dataclass(frozen=True)
class Rewind:
    """The thread goes back to before this message of this run, or else to this checkpoint."""

    run_id: str = ""
    message_key: str = ""
    checkpoint_id: str = ""


@dataclass(frozen=True, kw_only=True)
class Job:
    """One attempt. `answers` is None unless the run paused cleanly under this very revision."""

    run_id: str
    attempt_id: str
    thread_id: str
    agent: str
    requester: str
    # None for a run that goes on from the checkpoint to which the thread was rewound.
    input: Json
    options: Options
    stream_modes: list[str]
    stream_subgraphs: bool
    answers: dict[str, Json] | None
    # The run's first attempt, so that no earlier decision could answer an interrupt.
    is_first: bool
    passed_breakpoints: frozenset[str]
    noted: frozenset[str]
    # The digests of the pieces that the thread has.
    pieces: frozenset[bytes]
    rewind: Rewind | None
    compensates: Past | None


# An executor's requests. Each can be repeated after an outage without counting twice.


class Request(Generic[Reply]):
    pass


@dataclass(frozen=True, kw_only=True)
class Begin(Request[Verdict]):
    # Names this one try.
    entry: str
    call_key: str
    namespace: str
    tool: str
    args: Json
    # Of the tool and its canonical arguments: identical calls have the same one.
    digest: str
    # The arguments as a rule's condition sees them.
    facts: Json = None
    can_pause: bool = True
    kind: EffectKind = EffectKind.UNDECLARED
    timeout: float | None = None
    can_reconcile: bool = False
    # How often the agent's own code has already tried this call since the graph was entered.
    retries: int = 0
    # The effect that this call is made inside.
    outer_id: str | None = None
    # For a call that no model proposed: its task, and its place in that task's order.
    place: str = ""
    # The model's proposal that it carries out.
    proposal: Proposed | None = None
    # The arguments that the application should inject, and that have come from the model.
    forged: tuple[str, ...] = ()
    # The root graph's checkpoint, from which this step has started.
    checkpoint_id: str = ""
    # It has no gate of its own, so it is reviewed where no rule says otherwise.
    is_reviewed_by_default: bool = False

    def question(self, *allowed: str) -> Question:
        """For a review of this call that the guard asks for itself."""
        return Question(
            interrupt_id="",
            shape=Shape.RULE,
            allowed=allowed,
            namespace=self.namespace,
            call_key=self.call_key,
            tool=self.tool,
            args=self.args,
            facts=self.facts,
            call_digest=self.digest,
            effect_kind=self.kind.value,
        )


@dataclass(frozen=True)
class Screen(Request[Tell | Held | Amend | Halt | None]):
    """May the project's own middleware have this call? If `is_gated`, a gate will ask first."""

    call: Begin
    is_gated: bool


@dataclass(frozen=True, kw_only=True)
class HandOver(Request[Barred | Halt | None]):
    """A hand-written node is about to get this call."""

    call: Proposed
    facts: Json
    checkpoint_id: str
    # There is a tool or an `@effect` function of that name for the guard to stand before.
    is_guardable: bool
    # From now on, a missing effect does not prove that it has not run.
    may_run: bool
    # The checkpoint from which its own graph starts a step. Empty for a reply that is just in.
    step: str = ""
    is_safe_to_repeat: bool = False


@dataclass(frozen=True)
class Unguarded(Request[None]):
    """The graph's own code, or the model's provider, has dealt with a call without the guard."""

    call: Proposed
    by_provider: bool = False


@dataclass(frozen=True, kw_only=True)
class Finish(Request[EffectStatus]):
    """A `status` that is still `started` means that the tool paused. The reply is the status
    that was recorded."""

    effect_id: str
    status: EffectStatus
    result: Stored | None = None
    error: str = ""
    # Of what the result says, without the ids that differ from call to call.
    result_digest: str = ""


@dataclass(frozen=True)
class Reconciled(Request[None]):
    """`status` is `succeeded`, `failed`, or `unknown` if the function could not say."""

    past: Past
    status: EffectStatus
    result: Stored | None = None
    error: str = ""


@dataclass(frozen=True)
class RunsSubagent(Request[None]):
    effect_id: str


@dataclass(frozen=True, kw_only=True)
class Spend(Request[Halt | Allowance]):
    """A model call is about to start. `model_calls` is the attempt's total, with this one."""

    model_calls: int
    model: str = ""


@dataclass(frozen=True)
class Overspent(Request[Halt | None]):
    """This reply was more than the last allowance, or has no price under a cost budget."""

    used: Used


@dataclass(frozen=True, kw_only=True)
class Said:
    """One message of the transcript."""

    key: str
    namespace: str
    role: str
    name: str
    text: str
    is_error: bool
    tool_calls: list[Json]
    model: str
    # The transcript has this message already, and the state now has it like this.
    is_revision: bool = False
    # Its content blocks that hold an image or a file.
    attachments: list[Json] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Step:
    """The root graph's state at a checkpoint."""

    checkpoint_id: str
    source: str
    number: int
    tasks: list[Json]
    state: Json | Reference
    key: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class Save:
    """One statement of LangGraph's checkpointer, with its values."""

    statement: str
    values: tuple[str | bytes | int | None, ...]


@dataclass(frozen=True)
class Note(Request[str]):
    """What is new since the last note, all of which commits together.

    `items` are in order, and each list among them has the messages of one step. Each event is a
    name and its data. The reply is empty, or says why Postgres has refused one of the `saves`.
    """

    items: list[list[Said] | Step]
    events: list[tuple[str, Json | Reference]] = field(default_factory=list)
    # What models have used, in order. Each comes with the attempt's total of tokens up to it.
    replies: list[tuple[int, Used]] = field(default_factory=list)
    # The keys of messages that the root graph's state no longer holds.
    dropped: list[str] = field(default_factory=list)
    saves: list[Save] = field(default_factory=list)
    # What the saves, steps and events refer to, and the thread does not have yet.
    pieces: dict[bytes, Piece] = field(default_factory=dict)
    # For an agent with masks: the tool calls in the steps and events, as names and arguments.
    calls: list[tuple[str, Json]] = field(default_factory=list)
    key: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class Typing(Request[None]):
    """The message that the model is writing, so far."""

    text: str


@dataclass(frozen=True)
class Rewound(Request[None]):
    """The job's rewind is in the checkpoints."""


@dataclass(frozen=True, kw_only=True)
class Recall(Request[Replay | Tell | None]):
    """What became of this call? If its result `is_offered` by the next input, None accepts that."""

    call_key: str
    proposal_id: str
    is_offered: bool = False


@dataclass(frozen=True, kw_only=True)
class LostCall:
    key: str
    proposal_id: str
    namespace: str
    tool: str
    args: Json
    known: Replay | Tell


@dataclass(frozen=True)
class LostCalls(Request[list[LostCall]]):
    """Which calls may have had an effect in the step that started from this checkpoint?"""

    checkpoint_id: str


@dataclass(frozen=True)
class Answers(Request[dict[str, Json] | Halt]):
    """Which of these need no person? The reply maps interrupt ids to resume values."""

    questions: list[Question]


@dataclass(frozen=True)
class Previewing(Request[set[str]]):
    """The attempt ends in this pause, even if the `preview` functions never let it say so.

    The reply has the keys of the questions that get no card.
    """

    questions: list[Question]
    held: list[Held]


class Host(Protocol):
    def ask(self, request: Request[Reply]) -> Reply: ...
