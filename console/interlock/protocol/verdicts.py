"""The guard's verdicts, with which a worker answers the requests of `wire.py`."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import TypeAlias

from interlock.protocol.interrupts import Question
from interlock.protocol.past_calls import Past, Stored
from interlock.protocol.prices import Prices
from interlock.protocol.states import Owner
from interlock.protocol.values import Json


@dataclass(frozen=True)
class Proceed:
    effect_id: str


@dataclass(frozen=True)
class Replay:
    result: Stored


@dataclass(frozen=True)
class Duplicate:
    """An identical call has happened, with this result."""

    result: Stored


@dataclass(frozen=True)
class Tell:
    """The tool does not run, and the model reads this instead."""

    text: str
    is_error: bool = True
    unknown: bool = False


@dataclass(frozen=True)
class TimedOut:
    """This try was killed at its deadline in an earlier attempt. The agent's code is told now."""

    error: str


@dataclass(frozen=True)
class Wait:
    """This call, or its twin, is in flight: ask again."""


@dataclass(frozen=True)
class Reconcile:
    past: Past


@dataclass(frozen=True)
class Held:
    """A call waits until a person has settled an unknown effect: its own, or its twin's.

    Without an effect, it waits for the review that a rule wants, and the executor adds that.
    """

    effect_id: str
    call_key: str
    question: Question | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Amend:
    """A reviewer has edited the call. Ask again, with these arguments."""

    args: Json


@dataclass(frozen=True)
class Halt:
    """Nothing more may start, and the run fails for this reason unless it is being cancelled."""

    reason: str
    owner: Owner = Owner.EXECUTOR


@dataclass(frozen=True)
class Barred:
    """As things stand, the guard would not let this proposed call start."""

    reason: str


@dataclass(frozen=True)
class Allowance:
    """What the run has left to spend. `cost` and `prices` come only under a cost budget."""

    tokens: int
    cost: Decimal | None = None
    prices: Prices = field(default_factory=Prices)


Verdict: TypeAlias = (
    Proceed | Replay | Duplicate | Tell | TimedOut | Wait | Reconcile | Held | Amend | Halt
)
