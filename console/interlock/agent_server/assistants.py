"""Each agent is one assistant."""

import uuid
from datetime import UTC, datetime
from importlib import metadata
from typing import Annotated, Any

from django.urls import path
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from interlock.agent_server import bodies
from interlock.agent_server.base import Call, respond, route, selected
from interlock.models import Agent
from interlock.protocol.errors import Conflict, NotFound
from interlock.protocol.values import Json
from interlock.runs import agents

_IDS = uuid.UUID("0b0f6f0e-7d1c-4b55-9a55-3c1f4f6e7a10")
# An agent is code, and has no time of creation.
_EPOCH = datetime.fromtimestamp(0, UTC)


def id_of(agent: str) -> str:
    return str(uuid.uuid5(_IDS, agent))


def agent_named(assistant_id: str) -> str:
    """Clients give an assistant's id, or its graph's name."""
    try:
        uuid.UUID(assistant_id)
    except ValueError:
        return assistant_id
    names = Agent.objects.values_list("name", flat=True)
    return next((name for name in names if id_of(name) == assistant_id), assistant_id)


def info(call: Call) -> Json:
    return {
        "version": metadata.version("interlock-console"),
        "flags": {"assistants": False, "crons": True, "langsmith": False},
        "host": {"kind": "self-hosted"},
    }


class _Count(BaseModel):
    model_config = ConfigDict(extra="forbid")
    graph_id: str = ""
    name: str = ""
    metadata: dict[str, Any] = {}


class _GraphQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")
    # How many levels of subgraphs to open. True means all.
    xray: Annotated[NonNegativeInt | bool, Field(union_mode="left_to_right")] = 0


class _SubgraphQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")
    recurse: bool = False


def _matching(wanted: _Count | bodies.AssistantSearch) -> list[dict[str, Json]]:
    return [
        each
        for each in map(_shown, agents.offered().only("name", "description"))
        if wanted.graph_id in ("", each["graph_id"])
        and wanted.name.lower() in each["name"].lower()
        and all(each["metadata"].get(key) == value for key, value in wanted.metadata.items())
    ]


def count(call: Call) -> Json:
    return len(_matching(call.body(_Count)))


def search(call: Call) -> Json:
    wanted = call.body(bodies.AssistantSearch)
    found = _matching(wanted)
    if key := wanted.sort_by:
        found.sort(key=lambda each: each[key], reverse=wanted.sort_order == "desc")
    end = wanted.offset + wanted.limit
    page = [selected(each, wanted.select) for each in found[wanted.offset : end]]
    return respond(page, headers={"X-Pagination-Next": str(end)} if end < len(found) else None)


def get(call: Call, assistant_id: str) -> Json:
    return _shown(_offered(assistant_id))


def schemas(call: Call, assistant_id: str) -> Json:
    agent = _loaded(assistant_id)
    return _schemas(agent, agent.schemas)


def graph(call: Call, assistant_id: str) -> Json:
    xray, agent = call.query(_GraphQuery).xray, _loaded(assistant_id)
    drawings = agent.schemas.get("drawings") or [None]
    if drawing := drawings[-1 if xray is True else min(xray, len(drawings) - 1)]:
        return drawing
    raise Conflict(f"LangGraph could not draw the graph of {agent.name!r}.")


def subgraphs(call: Call, assistant_id: str, namespace: str = "") -> Json:
    recurse, agent = call.query(_SubgraphQuery).recurse, _loaded(assistant_id)
    known = agent.schemas.get("subgraphs", {})
    if namespace and namespace not in known:
        raise NotFound(f"{agent.name!r} has no subgraph {namespace[:100]!r}.")
    # As in LangGraph, a namespace names one subgraph and none of those inside it.
    names = [namespace] if namespace else [name for name in known if recurse or "|" not in name]
    return {name: _schemas(agent, known[name]) for name in names}


def _schemas(agent: Agent, found: dict[str, Json]) -> dict[str, Json]:
    shown = {f"{part}_schema": found.get(part) for part in ("input", "output", "state", "context")}
    # A run's `configurable` and its context are one here.
    return {"graph_id": agent.name, **shown, "config_schema": found.get("context")}


def _offered(assistant_id: str) -> Agent:
    if agent := agents.offered().filter(name=agent_named(assistant_id)).first():
        return agent
    raise NotFound(f"There is no assistant {assistant_id[:100]!r}.")


def _loaded(assistant_id: str) -> Agent:
    agent = _offered(assistant_id)
    if agent.error:
        raise Conflict(f"The agent {agent.name!r} failed to load. {agent.error}")
    return agent


def _shown(agent: Agent) -> dict[str, Json]:
    return {
        "assistant_id": id_of(agent.name),
        "graph_id": agent.name,
        "name": agent.name,
        "description": agent.description or None,
        "config": {},
        "context": {},
        "metadata": {"created_by": "system"},
        "version": 1,
        "created_at": _EPOCH,
        "updated_at": _EPOCH,
    }


ROUTES = [
    path("info", route(GET=info)),
    path("assistants/search", route(POST=search)),
    path("assistants/count", route(POST=count)),
    path("assistants/<assistant_id>", route(GET=get)),
    path("assistants/<assistant_id>/schemas", route(GET=schemas)),
    path("assistants/<assistant_id>/graph", route(GET=graph)),
    path("assistants/<assistant_id>/subgraphs", route(GET=subgraphs)),
    path("assistants/<assistant_id>/subgraphs/<namespace>", route(GET=subgraphs)),
]
