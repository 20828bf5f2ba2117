"""The SDK's runs, which are legs: each ends at a pause."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.urls import path

from interlock.agent_server import assistants, bodies, following, starting
from interlock.agent_server.base import Call, respond, route, selected
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json
from interlock.runs import threads
from interlock.runs.lifecycle import cancel_run


def create(call: Call, thread_id: UUID | None = None) -> Json:
    body = call.body(bodies.NewRun)
    leg = starting.leg_for(call, thread_id, body, list(body.stream_mode))
    shown = _shown(threads.get_leg(call.person, leg.run.thread_id, leg.pk))
    return respond(shown, headers={"Content-Location": following.path_of(leg)})


def wait(call: Call, thread_id: UUID | None = None) -> Json:
    body = call.body(bodies.NewRun)
    leg = starting.leg_for(call, thread_id, body, [])
    return following.result(call, leg, cancel_on_disconnect=body.on_disconnect == "cancel")


def stream(call: Call, thread_id: UUID | None = None) -> Json:
    call.query(bodies.Nothing)
    body = call.body(bodies.NewRun)
    modes: list[str] = list(body.stream_mode)
    leg = starting.leg_for(call, thread_id, body, modes)
    return following.events(call, leg, modes, cancel_on_disconnect=body.on_disconnect == "cancel")


def index(call: Call, thread_id: UUID) -> Json:
    wanted = call.query(bodies.RunList)
    found: Any = threads.list_legs(call.person, thread_id).order_by("-created_at")
    if wanted.status:
        found = found.filter(status=wanted.status)
    page = found[wanted.offset : wanted.offset + wanted.limit]
    return [selected(_shown(leg), wanted.select) for leg in page]


def get(call: Call, thread_id: UUID, run_id: UUID) -> Json:
    return _shown(threads.get_leg(call.person, thread_id, run_id))


def join(call: Call, thread_id: UUID, run_id: UUID) -> Json:
    leg, wanted = threads.get_leg(call.person, thread_id, run_id), call.query(bodies.Join)
    return following.result(call, leg, cancel_on_disconnect=wanted.cancel_on_disconnect)


def join_stream(call: Call, thread_id: UUID, run_id: UUID) -> Json:
    leg, wanted = threads.get_leg(call.person, thread_id, run_id), call.query(bodies.Join)
    modes = [*(wanted.stream_mode or leg.stream_modes or ["values"])]
    # Every leg has a last state to give.
    if unkept := set(modes) - {"values", *leg.stream_modes}:
        raise Invalid.at({"stream_mode": f"This run was not started with {min(unkept)!r}."})
    return following.events(call, leg, modes, cancel_on_disconnect=wanted.cancel_on_disconnect)


def cancel(call: Call, thread_id: UUID, run_id: UUID) -> Json:
    """Cancels the whole run, also where this leg of it has paused or a later one has begun."""
    leg, wanted = threads.get_leg(call.person, thread_id, run_id), call.query(bodies.Cancel)
    run = cancel_run(person=call.person, run_id=leg.run_id, reason=wanted.reason)
    if wanted.wait:
        return following.end_of(call, run.legs.latest("created_at"))
    return HttpResponse(status=204)


def _shown(leg: Any) -> dict[str, Json]:
    return {
        "run_id": leg.pk,
        "thread_id": leg.run.thread_id,
        "assistant_id": assistants.id_of(leg.run.agent),
        "created_at": leg.created_at,
        "updated_at": leg.ended_at or leg.run.status_at,
        "status": leg.status,
        "metadata": leg.metadata | {"interlock_run_id": leg.run_id},
        "kwargs": {"stream_mode": leg.stream_modes, "subgraphs": leg.stream_subgraphs},
        "multitask_strategy": leg.strategy,
    }


_THREAD = "threads/<thread_id>"
_RUN = f"{_THREAD}/runs/<run_id>"
ROUTES = [
    path(f"{_THREAD}/runs", route(GET=index, POST=create)),
    path(f"{_THREAD}/runs/wait", route(POST=wait)),
    path(f"{_THREAD}/runs/stream", route(POST=stream)),
    path(_RUN, route(GET=get)),
    path(f"{_RUN}/join", route(GET=join)),
    path(f"{_RUN}/stream", route(GET=join_stream)),
    path(f"{_RUN}/cancel", route(POST=cancel)),
    path("runs", route(POST=create)),
    path("runs/wait", route(POST=wait)),
    path("runs/stream", route(POST=stream)),
]
