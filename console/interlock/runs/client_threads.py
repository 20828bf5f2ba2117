"""What a client does to a thread: it makes it, starts runs on it, labels it and deletes it."""

from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now

from interlock import live
from interlock.accounts import access
from interlock.audit import trail
from interlock.models import Leg, Person, Review, Run, Step, Thread
from interlock.protocol import values
from interlock.protocol.errors import Conflict, TooMany
from interlock.protocol.options import Options
from interlock.protocol.states import EffectStatus, Owner, ReviewStatus
from interlock.protocol.values import Json
from interlock.runs import (
    agents,
    client_rewinds,
    holds,
    legs,
    lifecycle,
    queue,
    retention,
    threads,
    undo_previews,
)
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


@transaction.atomic
def start_from(
    step: Step, *, person: Person, agent: str, input: Json, options: Options, following: Following
) -> Leg:
    """Rewinds the thread to the step. Without an input, the graph then goes on from there."""
    thread = lifecycle.lock_open_thread(person, agent, step.thread_id)
    client_rewinds.rewind(person, thread, step, goes_on=input is None)
    if input is not None:
        return start_leg(
            person=person,
            agent=agent,
            thread_id=thread.pk,
            create_thread=False,
            input=input,
            options=options,
            following=following,
        )
    agents.require_runnable(agent)
    if queue.holds_at_least(settings.MAX_QUEUED):
        raise TooMany(f"{settings.MAX_QUEUED} runs are queued already. Try again shortly.", 5)
    run = lifecycle.create(
        person, thread, input=None, title="Regenerate a reply", options=options, following=following
    )
    return legs.latest(run)


@transaction.atomic
def resolve(*, person: Person, thread_id: UUID, following: Following) -> Leg:
    """A front end's "Mark as resolved" cancels the run that is waiting."""
    threads.get_thread(person, thread_id, lock=True)
    for waiting in threads.waiting_run(thread_id):
        run = lifecycle.cancel_run(person=person, run_id=waiting.pk, reason="Marked as resolved.")
        return legs.after_resolving(run, following)
    raise Conflict("Nothing on this thread is waiting. Read the thread's state again.")


@transaction.atomic
def update(*, person: Person, thread_id: UUID, metadata: dict[str, Json]) -> None:
    """Keys that are not named keep their values."""
    thread = _lock_own(person, thread_id)
    if thread.erased_at:
        raise Conflict("This thread was erased, and takes no more metadata. Start a new thread.")
    values.check(metadata, allow_nul=False)
    thread.metadata |= metadata
    if len(values.canonical(thread.metadata)) > values.MAX_BODY:
        raise Conflict("A thread's metadata may be 1 MB in all. Set a large key to null first.")
    thread.save(update_fields=["metadata"])
    detail = {"thread_id": thread_id, "keys": sorted(metadata)}
    trail.record(
        "thread.updated",
        owner=Owner.HUMAN,
        actor=person.username,
        agent=thread.agent,
        detail=detail,
    )


@transaction.atomic
def delete(*, person: Person, thread_id: UUID) -> None:
    """Deletes the conversation, as retention does. What was decided and done stays on record."""
    thread = _lock_own(person, thread_id)
    if holds.on(thread_id):
        raise Conflict("An admin has asked for this thread to be kept, so it cannot be deleted.")
    if busy := undo_previews.unfinished(thread_id).first():
        raise Conflict(f"Run {busy.pk} of this thread is {busy.status}. Cancel it first.")
    unknown = thread.effects.filter(status=EffectStatus.UNKNOWN)
    asking = Review.objects.filter(run__thread=thread_id, status=ReviewStatus.PENDING)
    if unknown.exists() or asking.exists():
        raise Conflict("A call on this thread has an unknown outcome. An operator must settle it.")
    # With the conversation goes the chance to compensate.
    lasting = undo_previews.lasting_effects(thread_id)
    if lasting.exists() or client_rewinds.unguarded_calls(thread_id, thread.created_at):
        needs = "deleting a thread whose calls had effects needs the operator role"
        access.require(access.may_operate(person), needs)
    messages = retention.forget_conversation(thread_id)
    Thread.objects.filter(pk=thread_id).update(deleted_at=Now(), metadata={})
    last = Run.objects.filter(thread=thread_id).order_by("created_at").last()
    trail.record(
        "thread.deleted",
        owner=Owner.HUMAN,
        actor=person.username,
        run=last,
        detail={"thread_id": thread_id, "messages": messages},
    )
    if last:
        live.run_changed(last.pk)


def _lock_own(person: Person, thread_id: UUID) -> Thread:
    thread = threads.get_thread(person, thread_id, lock=True)
    access.require(access.may_start(person, thread), "only an operator may change others' threads")
    return thread
