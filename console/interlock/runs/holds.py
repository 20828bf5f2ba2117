"""Legal holds, which keep a thread from being erased, pruned or deleted."""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from interlock.accounts import access
from interlock.audit import trail
from interlock.models import LegalHold, Person, Thread
from interlock.protocol.errors import Conflict, Invalid, NotFound
from interlock.protocol.states import Owner

_LONGEST_REASON = 1000


def get_thread(person: Person | None, thread_id: UUID, *, lock: bool = False) -> Thread:
    """For an admin, also one that a client has deleted. No person means the command line."""
    if person:
        access.require(access.may_erase(person), "erasure and legal holds need the admin role")
    threads = Thread.objects.select_for_update(no_key=True) if lock else Thread.objects
    thread = threads.filter(pk=thread_id).first()
    if thread is None:
        raise NotFound(f"There is no thread {thread_id}.")
    return thread


def on(thread_id: UUID) -> LegalHold | None:
    return LegalHold.objects.filter(thread=thread_id).first()


def require_reason(reason: str) -> str:
    if not reason.strip():
        raise Invalid.at({"reason": "Give a reason. It stays on record."})
    if len(reason) > _LONGEST_REASON:
        raise Invalid.at({"reason": f"Keep this to {_LONGEST_REASON:,} characters."})
    return reason.strip()


def list_holds(person: Person) -> QuerySet[LegalHold]:
    access.require(access.may_audit(person), "reading legal holds needs the auditor role")
    return LegalHold.objects.all()


@transaction.atomic
def place(*, person: Person | None, thread_id: UUID, reason: str) -> LegalHold:
    thread = get_thread(person, thread_id, lock=True)
    reason = require_reason(reason)
    if thread.erased_at:
        raise Conflict("This thread has been erased, so there is nothing left to hold.")
    if on(thread_id):
        raise Conflict("This thread is under a legal hold already.")
    actor = person.username if person else None
    hold = LegalHold.objects.create(thread=thread, placed_by=actor, reason=reason)
    _record("thread.held", actor, thread, reason)
    return hold


@transaction.atomic
def release(*, person: Person | None, thread_id: UUID, reason: str) -> LegalHold:
    thread = get_thread(person, thread_id, lock=True)
    reason = require_reason(reason)
    hold = on(thread_id)
    if hold is None:
        raise Conflict("This thread is not under a legal hold.")
    hold.delete()
    _record("thread.released", person.username if person else None, thread, reason)
    return hold


def _record(action: str, actor: str | None, thread: Thread, reason: str) -> None:
    """It names no run, so that no timeline shows it to the person whose thread is held."""
    detail = {"thread_id": thread.pk, "reason": reason}
    trail.record(action, owner=Owner.HUMAN, actor=actor, agent=thread.agent, detail=detail)
