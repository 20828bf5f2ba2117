"""Threads: making, finding, labelling and deleting them."""

from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.urls import path

from interlock.agent_server import assistants, bodies, states
from interlock.agent_server.base import Call, encode, route, selected
from interlock.models import Thread
from interlock.protocol import attachments, resumes, values
from interlock.protocol.values import Json
from interlock.runs import client_threads, thread_states, threads
from interlock.system import right_of_way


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
    return _shown(call, [thread], None)[0]


def get(call: Call, thread_id: UUID) -> Json:
    call.query(bodies.Nothing)
    return _shown(call, [threads.with_status(call.person, thread_id)], None)[0]


def update(call: Call, thread_id: UUID) -> Json:
    metadata = call.body(bodies.ThreadChange).metadata
    client_threads.update(person=call.person, thread_id=thread_id, metadata=metadata)
    if "return=minimal" in call.request.headers.get("prefer", ""):
        return HttpResponse(status=204)
    return get(call, thread_id)


def delete(call: Call, thread_id: UUID) -> Json:
    call.query(bodies.Nothing)
    client_threads.delete(person=call.person, thread_id=thread_id)
    return HttpResponse(status=204)


def search(call: Call) -> Json:
    wanted = call.body(bodies.ThreadSearch)
    key = "pk" if wanted.sort_by == "thread_id" else wanted.sort_by
    order = f"-{key}" if wanted.sort_order == "desc" else key
    found = _matching(call, wanted).order_by(order, "pk")
    page = found[wanted.offset : wanted.offset + wanted.limit]
    # A search may keep the processor busy for a second, so it pauses for cancels as it goes.
    paced = right_of_way.OF_CANCELS.paced
    shown = _shown(call, list(paced(page)), wanted.select)
    encoded = b", ".join(encode(_without_files(each)) for each in paced(shown))
    return HttpResponse(b"[%b]" % encoded, content_type="application/json")


def _without_files(thread: Json) -> Json:
    if "values" in thread:
        thread["values"] = attachments.without_content(thread["values"])
    return thread


def count(call: Call) -> Json:
    return _matching(call, call.body(bodies.ThreadFilter)).count()


def _matching(call: Call, wanted: bodies.ThreadFilter) -> QuerySet[Thread]:
    values.check(wanted.metadata, allow_nul=False)
    found = threads.list_threads(call.person)
    for key, value in wanted.metadata.items():
        matches = Q(metadata__contains={key: value})
        if key in ("graph_id", "assistant_id"):
            matches |= Q(agent=assistants.agent_named(str(value)))
        found = found.filter(matches)
    filters = {"pk__in": wanted.ids, "status": wanted.status}
    return found.filter(**{name: value for name, value in filters.items() if value is not None})


def _shown(call: Call, found: list[Any], select: list[str] | None) -> list[Json]:
    """It makes the same queries for any number of threads."""
    started = [each.pk for each in found if each.agent and (not select or "values" in select)]
    waiting = [each.pk for each in found if each.status == "interrupted"]
    states_of = thread_states.latest_values_of(started) if started else {}
    wants_tasks = waiting and (not select or "interrupts" in select)
    tasks_of = states.open_tasks(call, waiting) if wants_tasks else {}
    return [
        selected(_thread(each, states_of.get(each.pk), tasks_of.get(each.pk, [])), select)
        for each in found
    ]


def _thread(thread: Any, state: Json, tasks: list[Json]) -> Json:
    ids = {"graph_id": thread.agent, "assistant_id": assistants.id_of(thread.agent)}
    return {
        "thread_id": thread.pk,
        "created_at": thread.created_at,
        "updated_at": thread.updated_at,
        "metadata": thread.metadata | ids if thread.agent else thread.metadata,
        "status": thread.status,
        "config": {},
        "context": {},
        "values": state,
        "interrupts": {
            task["id"]: [resumes.for_inbox(each) for each in task["interrupts"]]
            for task in tasks
            if task["interrupts"]
        },
    }


ROUTES = [
    path("threads", route(POST=create)),
    path("threads/search", route(POST=search)),
    path("threads/count", route(POST=count)),
    path("threads/<thread_id>", route(GET=get, PATCH=update, DELETE=delete)),
    *states.ROUTES,
]
