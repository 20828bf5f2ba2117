"""What a worker and its executors say to each other.

An executor holds no Django connection: a tool that keeps the GIL would freeze it in the middle
of a transaction, holding the locks that a cancel needs. It asks its worker instead.
"""

from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeAlias, TypeVar

from interlock.protocol.interrupts import Question
from interlock.protocol.states import EffectStatus, Owner
from interlock.protocol.values import Json

Reply = TypeVar("Reply")
# A tool's whole return value, as the checkpoint serializer writes it: a format name and bytes.
Stored: TypeAlias = tuple[str, bytes]


@dataclass(frozen=True, kw_only=True)
class AgentInfo:
    name: str
    description: str = ""
    revision: str = ""
    error: str = ""
    tools: list[Json] = field(default_factory=list)
    takes_messages: bool = False
    examples: list[str] = field(default_factory=list)
    notice: str = ""


@dataclass(frozen=True, kw_only=True)
class Job:
    """One attempt. `answers` is None unless the run paused cleanly under this very revision."""

    run_id: str
    attempt_id: str
    thread_id: str
    agent: str
    input: Json
    answers: dict[str, Json] | None
    passed_breakpoints: frozenset[str]
    noted: frozenset[str]


@dataclass(frozen=True)
class SelfCheck:
    """Asks an executor whether the guard's hook holds. The reply is the problem, or ''."""


# The guard's verdicts.


@dataclass(frozen=True)
class Proceed:
    effect_id: str


@dataclass(frozen=True)
class Replay:
    result: Stored


@dataclass(frozen=True)
class Tell:
    """The tool does not run, and the model reads this instead."""

    text: str
    is_error: bool = True


@dataclass(frozen=True)
class Wait:
    """The same call is in flight: ask again."""


@dataclass(frozen=True)
class Halt:
    reason: str


Verdict: TypeAlias = Proceed | Replay | Tell | Wait | Halt


# An executor's requests.


class Request(Generic[Reply]):
    pass


@dataclass(frozen=True, kw_only=True)
class Begin(Request[Verdict]):
    """`entry` names this entry into the tool, so the request can be repeated after an outage."""

    entry: str
    call_key: str
    namespace: str
    tool: str
    args: Json


@dataclass(frozen=True, kw_only=True)
class Finish(Request[None]):
    """A `status` that is still `started` means that the tool paused with `interrupt()`."""

    effect_id: str
    status: EffectStatus
    result: Stored | None = None
    error: str = ""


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


@dataclass(frozen=True)
class Note(Request[None]):
    messages: list[Said]


@dataclass(frozen=True)
class Recall(Request[Replay | Tell]):
    """What became of this call of an earlier run?"""

    call_key: str


@dataclass(frozen=True)
class Answers(Request[dict[str, Json]]):
    """Which of these are decided already? The reply maps interrupt ids to resume values."""

    questions: list[Question]


class Host(Protocol):
    def ask(self, request: Request[Reply]) -> Reply: ...


# How an attempt ends.


@dataclass(frozen=True)
class Succeeded:
    output: Json


@dataclass(frozen=True)
class Failed:
    error: str
    owner: Owner = Owner.WORKFLOW
    trace: str = ""


@dataclass(frozen=True)
class Paused:
    questions: list[Question]


@dataclass(frozen=True)
class Lost:
    """It stopped short of an ending. Only a `crash` counts against the run."""

    reason: str
    crash: bool = False


Ending: TypeAlias = Succeeded | Failed | Paused | Lost


@dataclass(frozen=True)
class Done:
    ending: Ending
    left_running: bool
