"""The bodies and queries of requests. A field that is not listed here is refused."""

import json
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _listed(given: Any) -> Any:
    """One name stands for a list of one, and JavaScript puts a list in a query as JSON."""
    if isinstance(given, str):
        return json.loads(given) if given.startswith('["') else [given]
    return given


Mode = Literal[
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "tasks",
    "checkpoints",
    "debug",
    "events",
    "tools",
]
Modes = Annotated[list[Mode], BeforeValidator(_listed)]
Names = Annotated[list[str], BeforeValidator(_listed)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Page(_Strict):
    limit: int = Field(10, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)
    select: Names | None = None


class AssistantSearch(_Page):
    graph_id: str = ""
    name: str = ""
    metadata: dict[str, Any] = {}
    sort_by: Literal["assistant_id", "graph_id", "name"] | None = None
    sort_order: Literal["asc", "desc"] = "asc"


class NewThread(_Strict):
    thread_id: UUID | None = None
    metadata: dict[str, Any] = {}
    if_exists: Literal["raise", "do_nothing"] = "raise"


class ThreadChange(_Strict):
    metadata: dict[str, Any] = {}


class ThreadFilter(_Strict):
    metadata: dict[str, Any] = {}
    ids: list[UUID] | None = None
    status: Literal["idle", "busy", "interrupted", "error"] | None = None


class ThreadSearch(ThreadFilter, _Page):
    sort_by: Literal["thread_id", "status", "created_at", "updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"


class Checkpoint(_Strict):
    thread_id: str | None = None
    checkpoint_id: str | None = None
    checkpoint_ns: str | None = None
    checkpoint_map: dict[str, Any] | None = None


def _checkpoint(given: Any) -> Any:
    if isinstance(given, dict):
        return given.get("configurable", given)
    return {"checkpoint_id": given}


class StateQuery(_Strict):
    subgraphs: bool = False
    select: Names | None = None


class StateAt(StateQuery):
    checkpoint: Checkpoint = Checkpoint()


class StateChange(_Strict):
    values: Any = None
    as_node: str | None = None
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: str | None = None


class History(_Strict):
    limit: int = Field(10, ge=1, le=1000)
    before: Annotated[Checkpoint, BeforeValidator(_checkpoint)] = Checkpoint()
    checkpoint: Checkpoint = Checkpoint()
    select: Names | None = None


class NewRun(_Strict):
    assistant_id: str
    input: Any = None
    command: dict[str, Any] | None = None
    config: dict[str, Any] = {}
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    stream_mode: Modes = ["values"]
    stream_subgraphs: bool = False
    multitask_strategy: Literal["enqueue", "reject", "interrupt"] = "enqueue"
    if_not_exists: Literal["create", "reject"] = "reject"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: str | None = None
    on_completion: Literal["keep"] = "keep"
    after_seconds: Literal[0] = 0
    # Whatever these say, a run is resumable, durable at each step, and strict about ids.
    stream_resumable: bool = True
    durability: Literal["sync", "async", "exit"] = "sync"
    checkpoint_during: bool = True
    strict_resume: bool = True


class RunList(_Page):
    status: Literal["pending", "running", "error", "success", "timeout", "interrupted"] | None = (
        None
    )


class Join(_Strict):
    cancel_on_disconnect: bool = False
    stream_mode: Modes | None = None


class Cancel(_Strict):
    wait: bool = False
    action: Literal["interrupt"] = "interrupt"
    reason: str = ""


class Nothing(_Strict):
    pass
