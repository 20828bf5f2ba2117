"""Threads, their state and their history."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.urls import path

from interlock.agent_server import assistants, bodies
from interlock.agent_server.base import Call, route, selected
from interlock.governance.reviews import client_resumes
from interlock.models import Review
from interlock.protocol import resumes, values
from interlock.protocol.errors import Invalid, NotFound
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json
from interlock.runs import client_threads, thread_states, threads


def interrupts(reviews: Iterable[Review]) -> list[Json]:
    """A breakpoint shows only as the state's `next`, as it does on the Agent Server."""
    asking = (review for review in reviews if review.kind != ReviewKind.BREAKPOINT)
    return [
        resumes.interrupt(id, [review.open_question for review in group])
        for id, group in threads.by_interrupt(asking).items()
    ]


def create(call: Call) -> Json:
    body = call.body(bodies.NewThread)
    thread = client_threads.create(
        person=call.person,
        thread_id=body.thread_id,
        metadata=body.metadata,
        exist_ok=body.if_exists == "do_nothing",
    )
    if body.thread_id:
        return get(call, thread.pk)
    vars(thread).update(status="idle", updated_at=thread.created_at)
    return _thread(call, thread, None)


def get(call: Call, thread_id: UUID) -> Json:
    call.query(bodies.Nothing)
    return _thread(call, _with_status(call, thread_id), None)


def search(call: Call) -> Json:
    wanted = call.body(bodies.ThreadSearch)
    values.check(wanted.metadata, allow_nul=False)
    found = threads.list_threads(call.person)
    for key, value in wanted.metadata.items():
        matches = Q(metadata__contains={key: value})
        if key in ("graph_id", "assistant_id"):
            matches |= Q(agent=assistants.agent_named(str(value)))
        found = found.filter(matches)
    filters = {"pk__in": wanted.ids, "status": wanted.status}
    found = found.filter(**{name: value for name, value in filters.items() if value is not None})
    key = "pk" if wanted.sort_by == "thread_id" else wanted.sort_by
    found = found.order_by(f"-{key}" if wanted.sort_order == "desc" else key, "pk")
    page = found[wanted.offset : wanted.offset + wanted.limit]
    return [_thread(call, thread, wanted.select) for thread in page]


def _with_status(call: Call, thread_id: UUID) -> Any:
    found = threads.list_threads(call.person).filter(pk=thread_id).first()
    return found or threads.get_thread(call.person, thread_id)


def _thread(call: Call, thread: Any, select: list[str] | None) -> Json:
    shown = {
        "thread_id": thread.pk,
        "created_at": thread.created_at,
        "updated_at": thread.updated_at,
        "metadata": thread.metadata,
        "status": thread.status,
        "config": {},
        "context": {},
        "values": None,
        "interrupts": {},
    }
    if thread.agent:
        ids = {"graph_id": thread.agent, "assistant_id": assistants.id_of(thread.agent)}
        shown["metadata"] = thread.metadata | ids
        if not select or "values" in select:
            shown["values"] = thread_states.latest_values(thread.pk)
    if thread.status == "interrupted" and (not select or "interrupts" in select):
        tasks = _tasks(thread_states.steps_of(thread.pk).first(), _open(call, thread.pk))
        shown["interrupts"] = {
            task["id"]: task["interrupts"] for task in tasks if task["interrupts"]
        }
    return selected(shown, select)


def _open(call: Call, thread_id: UUID) -> list[Json]:
    pending = threads.pending(thread_id)
    client_resumes.note_shown(call.token, pending)
    return interrupts(pending)


def _tasks(step: Any, asked: list[Json]) -> list[Json]:
    """An interrupt that is of no task, such as an unknown outcome, goes with the first."""
    known = step.tasks if step else []
    if asked and not known:
        known = [{"id": asked[0]["id"], "name": "__interrupt__", "interrupts": []}]
    owners = {id: task["id"] for task in known for id in task["interrupts"]}
    return [
        dict.fromkeys(("error", "checkpoint", "state", "result"))
        | {"id": task["id"], "name": task["name"], "path": ["__pregel_pull", task["name"]]}
        | {"interrupts": [i for i in asked if owners.get(i["id"], known[0]["id"]) == task["id"]]}
        for task in known
    ]


def get_state(call: Call, thread_id: UUID, checkpoint_id: str | None = None) -> Json:
    return _state_at(call, thread_id, checkpoint_id, call.query(bodies.StateQuery))


def get_state_at(call: Call, thread_id: UUID) -> Json:
    body = call.body(bodies.StateAt)
    return _state_at(call, thread_id, body.checkpoint.checkpoint_id, body)


def _state_at(call: Call, thread_id: UUID, at: str | None, query: bodies.StateQuery) -> Json:
    if query.subgraphs:
        raise Invalid.at({"subgraphs": "Interlock serves only the root graph's state."})
    return _history(call, thread_id, 1, at, None, query.select, or_empty=True)[0]


def history(call: Call, thread_id: UUID) -> Json:
    body = call.body(bodies.History)
    at, before = body.checkpoint.checkpoint_id, body.before.checkpoint_id
    return _history(call, thread_id, 1 if at else body.limit, at, before, body.select)


def _history(
    call: Call,
    thread_id: UUID,
    limit: int,
    at: str | None,
    before: str | None,
    select: list[str] | None,
    *,
    or_empty: bool = False,
) -> list[Json]:
    thread = _with_status(call, thread_id)
    steps = thread_states.steps_of(thread_id)
    head = steps.first()
    bounds = {"checkpoint_id__lte": at, "checkpoint_id__lt": before}
    steps = steps.filter(**{name: values.storable(id) for name, id in bounds.items() if id})
    found = thread_states.states(thread_id, steps, limit)
    if at and not (found and found[0].step.checkpoint_id == at):
        raise NotFound(f"This thread has no checkpoint {at[:100]!r}.")
    shown = []
    for state in [None] if or_empty and not found else found:
        step = state.step if state else None
        tasks = _tasks(step, [])
        if step == head and thread.status in ("idle", "error"):
            # What a cancel or a failure has left undone will never run.
            tasks = []
        elif step == head and (not select or {"interrupts", "tasks"} & set(select)):
            tasks = _tasks(step, _open(call, thread_id))
        shown.append(selected(_state(thread_id, state, tasks), select))
    return shown


def _state(
    thread_id: UUID, state: thread_states.State | None, tasks: list[Json]
) -> dict[str, Json]:
    def checkpoint(id: str | None) -> Json:
        return {"thread_id": thread_id, "checkpoint_ns": "", "checkpoint_id": id}

    step = state.step if state else None
    return {
        "values": state.values if state else thread_states.latest_values(thread_id),
        "next": [task["name"] for task in tasks],
        "tasks": tasks,
        "interrupts": [each for task in tasks for each in task["interrupts"]],
        "checkpoint": checkpoint(step.checkpoint_id if step else None),
        "parent_checkpoint": checkpoint(state.parent_id) if state and state.parent_id else None,
        "metadata": {"source": step.source, "step": step.number, "run_id": step.run_id}
        if step
        else {},
        "created_at": step.created_at if step else None,
    }


_THREAD = "threads/<thread_id>"
ROUTES = [
    path("threads", route(POST=create)),
    path("threads/search", route(POST=search)),
    path(_THREAD, route(GET=get)),
    path(f"{_THREAD}/history", route(POST=history)),
    path(f"{_THREAD}/state", route(GET=get_state)),
    path(f"{_THREAD}/state/checkpoint", route(POST=get_state_at)),
    path(f"{_THREAD}/state/<checkpoint_id>", route(GET=get_state)),
]
