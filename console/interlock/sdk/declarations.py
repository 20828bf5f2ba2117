"""The values that pass between Interlock and an agent author's functions."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from interlock.protocol.states import EffectKind


class OutcomeUnknown(Exception):
    """Raise it when the effect may or may not have happened. Nothing retries the call until
    its `reconcile` function or a person has settled that."""


@dataclass(frozen=True, kw_only=True)
class EffectCall:
    """The call that a `reconcile`, `compensate` or `preview` function is asked about."""

    name: str
    args: Mapping[str, Any]
    idempotency_key: str
    """Empty for `preview`, whose call has not started."""
    result: Any = None
    """What the call returned. Only `compensate` gets one."""


@dataclass(frozen=True)
class Happened:
    """From `reconcile`: the effect took place, and this stands in for the call's result."""

    result: Any


@dataclass(frozen=True)
class DidNotHappen:
    """From `reconcile`: the effect did not take place and never will, so the call runs again."""


Finding: TypeAlias = Happened | DidNotHappen | None
Reconciler: TypeAlias = Callable[[EffectCall], Finding | Awaitable[Finding]]
Compensator: TypeAlias = Callable[[EffectCall], object]
Previewer: TypeAlias = Callable[[EffectCall], object]


@dataclass(frozen=True, kw_only=True, eq=False)
class Declaration:
    kind: EffectKind = EffectKind.UNDECLARED
    timeout: float | None = None
    reconcile: Reconciler | None = None
    compensate: Compensator | None = None
    preview: Previewer | None = None
