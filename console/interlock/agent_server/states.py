"""A thread's state and its history, with the state of the subgraphs that wait in it."""

from collections.abc import Iterable, Iterator
from typing import Any
from uuid import UUID

from django.urls import path

from interlock.agent_server import bodies
from interlock.agent_server.base import Call, route, selected
from interlock.governance.reviews import client_resumes
from interlock.models import Review, Step
from interlock.protocol import resumes, values
from interlock.protocol.errors import Invalid, NotFound
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json
from interlock.runs import client_threads, thread_states, threads
from interlock.runs.legs import Following


def interrupts(reviews: Iterable[Review]) -> list[Json]:
    """A breakpoint shows only as the state's `next`, as it does on the Agent Server."""
    asking = (review for review in reviews if review.kind != ReviewKind.BREAKPOINT)
    return [
        resumes.interrupt(id, [review.open_question for review in group])
        for id, group in threads.by_interrupt(asking).items()
    ]


def open_tasks(call: Call, thread_ids: list[UUID]) -> dict[UUID, list[Json]]:
    pending: dict[UUID, list[Review]] = {each: [] for each in thread_ids}
    for review in (reviews := threads.pending_on(thread_ids)):
        pending[review.run.thread_id].append(review)
    client_resumes.note_shown(call.token, reviews)
    heads, found = thread_states.heads(thread_ids), {}
    for thread_id, own in pending.items():
        step = heads.get(thread_id)
        known = step.tasks if step else []
        found[thread_id] = _tasks(step, known, interrupts(own), subgraphs=False)
    return found


def get_state(call: Call, thread_id: UUID, checkpoint_id: str | None = None) -> Json:
    at = bodies.Checkpoint(checkpoint_id=checkpoint_id)
    return _state_at(call, thread_id, at, call.query(bodies.StateQuery))


def get_state_at(call: Call, thread_id: UUID) -> Json:
    body = call.body(bodies.StateAt)
    return _state_at(call, thread_id, body.checkpoint, body)


def update_state(call: Call, thread_id: UUID) -> Json:
    """Takes only Agent Inbox's "Mark as resolved", which writes nothing as the graph's end."""
    body = call.body(bodies.StateChange)
    if body.values is not None or body.as_node != "__end__":
        raise Invalid("A thread's state cannot be changed, since this could get round a review.")
    client_threads.resolve(person=call.person, thread_id=thread_id, following=Following())
    head = thread_states.steps_of(thread_id).first()
    place = _checkpoint(thread_id, head.checkpoint_id if head else None)
    return {"checkpoint": place, "configurable": place}


def history(call: Call, thread_id: UUID) -> Json:
    body = call.body(bodies.History)
    if body.checkpoint.checkpoint_ns:
        found = _of_subgraph(call, thread_id, body.checkpoint, subgraphs=False)
        return [selected(found, body.select)] if found and not body.before.checkpoint_id else []
    at, before = body.checkpoint.checkpoint_id, body.before.checkpoint_id
    shown = _history(call, thread_id, 1 if at else body.limit, at, before, body.select)
    return [selected(state, body.select) for state in shown]


def _state_at(call: Call, thread_id: UUID, at: bodies.Checkpoint, query: bodies.StateQuery) -> Json:
    if not at.checkpoint_ns:
        [state] = _history(
            call,
            thread_id,
            1,
            at.checkpoint_id,
            None,
            query.select,
            subgraphs=query.subgraphs,
            or_empty=True,
        )
        return selected(state, query.select)
    if found := _of_subgraph(call, thread_id, at, subgraphs=query.subgraphs):
        return selected(found, query.select)
    raise NotFound("No such subgraph is waiting. Only the state at which one waits is served.")


def _of_subgraph(call: Call, thread_id: UUID, at: bodies.Checkpoint, *, subgraphs: bool) -> Json:
    roots = _history(call, thread_id, 1, None, None, None, subgraphs=True)
    for state in _below(roots):
        place = state["checkpoint"]
        is_then = at.checkpoint_id in (None, place["checkpoint_id"])
        if place["checkpoint_ns"] == at.checkpoint_ns and is_then:
            shallow = [task | {"state": None} for task in state["tasks"]]
            return state if subgraphs else state | {"tasks": shallow}
    return None


def _below(states: list[Json]) -> Iterator[Json]:
    for state in states:
        yield state
        yield from _below([task["state"] for task in state["tasks"] if task["state"]])


def _history(
    call: Call,
    thread_id: UUID,
    limit: int,
    at: str | None,
    before: str | None,
    select: list[str] | None,
    *,
    subgraphs: bool = False,
    or_empty: bool = False,
) -> list[Json]:
    thread = threads.with_status(call.person, thread_id)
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
        known, pending = step.tasks if step else [], []
        if step == head and thread.status in ("idle", "error"):
            # What a cancel or a failure has left undone will never run.
            known = []
        elif step == head and (not select or {"interrupts", "tasks"} & set(select)):
            pending = _open(call, thread_id)
        tasks = _tasks(step, known, interrupts(pending), subgraphs=subgraphs)
        shown.append(_state(thread_id, state, tasks))
        if pending:
            shown[-1]["checkpoint"]["checkpoint_map"] = client_resumes.as_checkpoint_map(pending)
    return shown


def _open(call: Call, thread_id: UUID) -> list[Review]:
    pending = threads.pending(thread_id)
    client_resumes.note_shown(call.token, pending)
    return pending


def _tasks(step: Any, known: list[Json], asked: list[Json], *, subgraphs: bool) -> list[Json]:
    """An interrupt that is of no task, such as an unknown outcome, goes with the first."""
    if asked and not known:
        known = [{"id": asked[0]["id"], "name": "__interrupt__", "interrupts": []}]
    owners = {id: task["id"] for task in known for id in task["interrupts"]}
    tasks = []
    for task in known:
        own = [each for each in asked if owners.get(each["id"], known[0]["id"]) == task["id"]]
        shown = dict.fromkeys(("error", "checkpoint", "state", "result")) | {
            "id": task["id"],
            "name": task["name"],
            "path": ["__pregel_pull", task["name"]],
            "interrupts": own,
        }
        if subgraph := task.get("subgraph"):
            place = subgraph["checkpoint_id"], subgraph["namespace"]
            shown["checkpoint"] = _checkpoint(step.thread_id, *place)
            shown["state"] = _subgraph_state(step, subgraph, own) if subgraphs else None
        tasks.append(shown)
    return tasks


def _subgraph_state(step: Step, subgraph: Json, asked: list[Json]) -> Json:
    tasks = _tasks(step, subgraph["tasks"], asked, subgraphs=True)
    return {
        "values": thread_states.values_of_subgraph(step.thread_id, subgraph),
        **_pending(tasks),
        "checkpoint": _checkpoint(step.thread_id, subgraph["checkpoint_id"], subgraph["namespace"]),
        "parent_checkpoint": None,
        "metadata": {
            "source": subgraph["source"],
            "step": subgraph["number"],
            "run_id": step.run_id,
        },
        "created_at": step.created_at,
    }


def _state(thread_id: UUID, state: thread_states.State | None, tasks: list[Json]) -> Json:
    step, parent_id = (state.step, state.parent_id) if state else (None, None)
    return {
        "values": state.values if state else thread_states.latest_values(thread_id),
        **_pending(tasks),
        "checkpoint": _checkpoint(thread_id, step.checkpoint_id if step else None),
        "parent_checkpoint": _checkpoint(thread_id, parent_id) if parent_id else None,
        "metadata": {"source": step.source, "step": step.number, "run_id": step.run_id}
        if step
        else {},
        "created_at": step.created_at if step else None,
    }


def _pending(tasks: list[Json]) -> dict[str, Json]:
    return {
        "next": [task["name"] for task in tasks],
        "tasks": tasks,
        "interrupts": [each for task in tasks for each in task["interrupts"]],
    }


def _checkpoint(thread_id: UUID, id: str | None, namespace: str = "") -> Json:
    return {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": id}


_THREAD = "threads/<thread_id>"
ROUTES = [
    path(f"{_THREAD}/history", route(POST=history)),
    path(f"{_THREAD}/state", route(GET=get_state, POST=update_state)),
    path(f"{_THREAD}/state/checkpoint", route(POST=get_state_at)),
    path(f"{_THREAD}/state/<checkpoint_id>", route(GET=get_state)),
]
