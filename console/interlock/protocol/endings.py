"""How an attempt ends, as its executor or its warden tells the worker."""

from dataclasses import dataclass, field
from typing import TypeAlias

from interlock.protocol import long_errors
from interlock.protocol.interrupts import Question
from interlock.protocol.states import Owner
from interlock.protocol.values import Json
from interlock.protocol.verdicts import Held


@dataclass(frozen=True)
class Succeeded:
    output: Json


@dataclass(frozen=True)
class Failed:
    error: str
    owner: Owner = Owner.WORKFLOW
    trace: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "error", long_errors.shortened(self.error))
        object.__setattr__(self, "trace", long_errors.shortened(self.trace))


@dataclass(frozen=True)
class Paused:
    questions: list[Question]
    held: list[Held] = field(default_factory=list)


@dataclass(frozen=True)
class Lost:
    """It stopped short of an ending. Only a `crash` counts against the run."""

    reason: str
    crash: bool = False
    # The effect whose deadline was the cause.
    overdue_id: str | None = None


Ending: TypeAlias = Succeeded | Failed | Paused | Lost


@dataclass(frozen=True)
class Done:
    ending: Ending
    left_running: bool
