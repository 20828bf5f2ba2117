"""`@effect`. Outside an executor it only marks what it decorates."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, Protocol, TypeVar, cast, overload

from interlock.protocol import durations
from interlock.protocol.states import EffectKind
from interlock.sdk.declarations import Compensator, Declaration, Previewer, Reconciler

Target = TypeVar("Target")
Kind = Literal["irreversible", "idempotent", "read_only"]
MARK = "__interlock_effect__"


@dataclass(frozen=True)
class Invocation:
    function: Callable[..., Any]
    declaration: Declaration
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)


class Journal(Protocol):
    def run(self, invocation: Invocation) -> Any: ...

    async def arun(self, invocation: Invocation) -> Any: ...


# The executor sets these two.
journal: Journal | None = None
current_key: ContextVar[str | None] = ContextVar("interlock_idempotency_key", default=None)
# Every decorated function, by name, so that one can be compensated without being called first.
functions: dict[str, list[Declaration]] = {}
# And their parameters, against which masks and rules are checked.
parameters: dict[str, set[str]] = {}


def idempotency_key() -> str | None:
    """The key of the tool call or effect that is running, the same on each of its tries.
    None outside Interlock."""
    return current_key.get()


@overload
def effect(target: Target, /) -> Target: ...


@overload
def effect(
    *,
    kind: Kind | None = None,
    timeout: str | float | timedelta | None = None,
    reconcile: Reconciler | None = None,
    compensate: Compensator | None = None,
    preview: Previewer | None = None,
) -> Callable[[Target], Target]: ...


def effect(
    target: Any = None,
    /,
    *,
    kind: Kind | None = None,
    timeout: str | float | timedelta | None = None,
    reconcile: Reconciler | None = None,
    compensate: Compensator | None = None,
    preview: Previewer | None = None,
) -> Any:
    """Declares what a tool or a function does to the world. It goes above or below `@tool`."""
    if kind is not None and kind not in EffectKind.declarable():
        raise ValueError(f"kind is {kind!r}. Choose from: {', '.join(EffectKind.declarable())}.")
    handlers = {"reconcile": reconcile, "compensate": compensate, "preview": preview}
    for name, function in handlers.items():
        if function is not None:
            check_handler(name, function)
    declaration = Declaration(
        kind=EffectKind(kind or EffectKind.UNDECLARED),
        timeout=None if timeout is None else durations.seconds(timeout),
        reconcile=reconcile,
        compensate=compensate,
        preview=preview,
    )

    def decorate(target: Target) -> Target:
        if hasattr(target, "tool_call_schema") and not isinstance(target, type):
            marked = target
        elif inspect.isgeneratorfunction(target) or inspect.isasyncgenfunction(target):
            raise TypeError("@effect cannot journal a generator: it has no single outcome.")
        elif inspect.isfunction(target) or inspect.ismethod(target):
            marked = cast(Target, _journalled(target, declaration))
        else:
            raise TypeError(f"@effect goes on a function or a LangChain tool, not on {target!r}.")
        vars(marked)[MARK] = declaration
        return marked

    return decorate if target is None else decorate(target)


def check_handler(name: str, function: Any) -> None:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise TypeError(f"{name} must be a function of one argument, an EffectCall.") from None


def _journalled(function: Callable[..., Any], declaration: Declaration) -> Callable[..., Any]:
    functions.setdefault(function.__name__, []).append(declaration)
    parameters.setdefault(function.__name__, set()).update(inspect.signature(function).parameters)

    def blocking(*args: Any, **kwargs: Any) -> Any:
        invocation = Invocation(function, declaration, args, kwargs)
        return journal.run(invocation) if journal else invocation()

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        invocation = Invocation(function, declaration, args, kwargs)
        return await (journal.arun(invocation) if journal else invocation())

    return functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else blocking)
