"""Agents, workers and the stop switch."""

from typing import Any

from ninja import Body, Router

from interlock.accounts import access
from interlock.api import shapes
from interlock.api.base import Authenticated, answers
from interlock.runs import agents, stops

router = Router(tags=["Agents"])


def _whole(items: list[Any]) -> dict[str, Any]:
    return {"items": items, "next_cursor": None}


@router.get("/agents", response=answers(shapes.AgentList))
def list_agents(request: Authenticated) -> dict[str, Any]:
    access.require_entry(request.auth)
    return _whole(list(agents.offered()))


@router.get("/workers", response=answers(shapes.WorkerList))
def list_workers(request: Authenticated) -> dict[str, Any]:
    return _whole(agents.workers(request.auth))


@router.get("/stops", response=answers(shapes.StopList))
def list_stops(request: Authenticated) -> dict[str, Any]:
    access.require_entry(request.auth)
    return _whole(agents.stops())


@router.post("/stops", response=answers(shapes.StopList))
def stop(request: Authenticated, body: Body[shapes.NewStop]) -> dict[str, Any]:
    """Cancels the agent's runs, and refuses new ones until it is released."""
    stops.engage(person=request.auth, agent=body.agent or "", reason=body.reason or "")
    return _whole(agents.stops())


@router.post("/stops/release", response=answers(shapes.StopList))
def release_stop(request: Authenticated, body: Body[shapes.StopScope]) -> dict[str, Any]:
    stops.release(person=request.auth, agent=body.agent or "")
    return _whole(agents.stops())
