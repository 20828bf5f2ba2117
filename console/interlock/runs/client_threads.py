"""Threads that a client makes before their first run, and the runs that it starts on them."""

from uuid import UUID

from django.db import transaction

from interlock.accounts import access
from interlock.models import Leg, Person, Thread
from interlock.protocol import values
from interlock.protocol.errors import Conflict
from interlock.protocol.options import Options
from interlock.protocol.values import Json
from interlock.runs import legs, lifecycle, undo_previews
from interlock.runs.legs import Following


def create(
    *, person: Person, thread_id: UUID | None, metadata: dict[str, Json], exist_ok: bool
) -> Thread:
    access.require(access.may_start(person), "a thread needs the requester or operator role")
    values.check(metadata, allow_nul=False)
    fields = {"creator": person, "metadata": metadata}
    if thread_id is None:
        return Thread.objects.create(**fields)
    thread, is_new = Thread.objects.get_or_create(pk=thread_id, defaults=fields)
    if not (is_new or exist_ok):
        raise Conflict(f"There is a thread {thread_id} already.")
    return thread


@transaction.atomic
def start_leg(
    *,
    person: Person,
    agent: str,
    thread_id: UUID | None,
    create_thread: bool,
    input: Json,
    options: Options,
    following: Following,
) -> Leg:
    if thread_id and create_thread:
        create(person=person, thread_id=thread_id, metadata={}, exist_ok=True)
    if thread_id and following.strategy != "enqueue":
        lifecycle.lock_open_thread(person, agent, thread_id)
        for earlier in undo_previews.unfinished(thread_id).order_by("-created_at"):
            if following.strategy == "reject":
                raise Conflict(f"This thread is busy with run {earlier.pk}.")
            lifecycle.cancel_run(
                person=person, run_id=earlier.pk, reason="A newer run interrupted it."
            )
    run = lifecycle.start(
        person=person,
        agent=agent,
        input=input,
        thread_id=thread_id,
        options=options,
        following=following,
    )
    return legs.latest(run)
