"""Each agent is one assistant."""

import uuid
from datetime import UTC, datetime
from importlib import metadata

from django.urls import path

from interlock.agent_server import bodies
from interlock.agent_server.base import Call, respond, route, selected
from interlock.models import Agent
from interlock.protocol.errors import NotFound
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
        "flags": {"assistants": False, "crons": False, "langsmith": False},
        "host": {"kind": "self-hosted"},
    }


def search(call: Call) -> Json:
    wanted = call.body(bodies.AssistantSearch)
    found = [
        each
        for each in map(_shown, agents.offered())
        if wanted.graph_id in ("", each["graph_id"])
        and wanted.name.lower() in each["name"].lower()
        and all(each["metadata"].get(key) == value for key, value in wanted.metadata.items())
    ]
    if key := wanted.sort_by:
        found.sort(key=lambda each: each[key], reverse=wanted.sort_order == "desc")
    end = wanted.offset + wanted.limit
    page = [selected(each, wanted.select) for each in found[wanted.offset : end]]
    return respond(page, headers={"X-Pagination-Next": str(end)} if end < len(found) else None)


def get(call: Call, assistant_id: str) -> Json:
    if agent := agents.offered().filter(name=agent_named(assistant_id)).first():
        return _shown(agent)
    raise NotFound(f"There is no assistant {assistant_id[:100]!r}.")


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
    path("assistants/<assistant_id>", route(GET=get)),
]
