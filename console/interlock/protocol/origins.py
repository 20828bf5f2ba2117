"""By which way, and with which token, the act that is being carried out came in.

Each way in declares itself once, with `through`. The audit trail adds that to the entries of what
a person did, so no action has to pass it on. A worker declares only a schedule's firing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from uuid import UUID

# The commands that call the API name themselves with this.
CLI_USER_AGENT = "interlock-cli"


class Via(StrEnum):
    WEB = "web"
    API = "api"
    LANGGRAPH = "langgraph"
    MCP = "mcp"
    CLI = "cli"
    SCHEDULE = "schedule"


_via: ContextVar[Via | None] = ContextVar("interlock_via", default=None)
_token_id: ContextVar[UUID | None] = ContextVar("interlock_token_id", default=None)
_schedule_id: ContextVar[UUID | None] = ContextVar("interlock_schedule_id", default=None)


@contextmanager
def through(via: Via | None, token_id: UUID | None = None) -> Iterator[None]:
    """Declares the way in for a block. None is for work that follows from an earlier act."""
    outer_via, outer_token_id = _via.set(via), _token_id.set(token_id)
    try:
        yield
    finally:
        _via.reset(outer_via)
        _token_id.reset(outer_token_id)


@contextmanager
def by_schedule(schedule_id: UUID) -> Iterator[None]:
    """For a block in which a schedule acts for its author."""
    outer = _schedule_id.set(schedule_id)
    try:
        with through(Via.SCHEDULE):
            yield
    finally:
        _schedule_id.reset(outer)


def note_token(token_id: UUID) -> None:
    """Names the token, once it has been checked, for the rest of the `through` block."""
    _token_id.set(token_id)


def current() -> dict[str, str]:
    """The `via`, `token_id` and `schedule_id` of an audit entry's detail, where they apply."""
    via, token_id = _via.get(), _token_id.get()
    if via is None:
        return {}
    if via == Via.SCHEDULE:
        return {"via": via.value, "schedule_id": str(_schedule_id.get())}
    if token_id is None:
        return {"via": via.value}
    return {"via": via.value, "token_id": str(token_id)}
