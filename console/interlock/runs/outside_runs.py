"""The threads and runs of agents that run elsewhere.

A service names its threads. A thread's calls form a run, which the first call opens and an idle
hour ends. Interlock cannot stop such an agent, so a cancel blocks the thread: its calls are
refused until an operator releases it.
"""

from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from interlock import live
from interlock.accounts import access
from interlock.audit import trail
from interlock.database import locks, prepared
from interlock.governance.calls import call_history
from interlock.governance.masks import masking
from interlock.governance.reviews import cards
from interlock.governance.reviews.review_list import waits_for_anybody
from interlock.models import Person, Run, Thread
from interlock.protocol import origins, titles, values
from interlock.protocol.decisions import NOT_EXECUTED
from interlock.protocol.errors import NotFound, Outdated
from interlock.protocol.outside import Verdict
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.verdicts import Halt
from interlock.runs import agents, dispatch, threads
from interlock.runs.transitions import lock_run, move


@prepared.query
def _lock_named(key: str) -> QuerySet[Thread]:
    named = Thread.objects.exclude(outside_key="").filter(outside_key=key)
    return named.select_for_update(no_key=True).order_by("-created_at")[:1]


@prepared.query
def _latest(thread_id: UUID) -> QuerySet[Run, UUID]:
    runs = Run.objects.filter(thread=thread_id).order_by("-created_at")
    return runs.values_list("pk", flat=True)[:1]


def lock_latest(service: Person, name: str) -> Run:
    """The last run of the thread that has this name, which may have ended. A new name gets one."""
    key = values.digest([service.pk, name])
    # A thread that is not there yet has no row to lock.
    locks.lock_key(key)
    thread = prepared.first(_lock_named(key))
    if thread is None or (thread.pruned_at and not thread.blocked_at):
        thread = Thread.objects.create(
            agent=service.username, creator=service, outside_key=key, metadata={"name": name}
        )
        return open_run(service, thread)
    return _lock(_latest(thread.pk)[0], service, thread)


def _lock(run_id: UUID, service: Person, thread: Thread) -> Run:
    run = lock_run(run_id)
    if run.has_pending_cancel:
        # Locking has carried that out, which may have blocked the thread.
        thread.refresh_from_db()
    run.thread = thread
    run.requester = service
    return run


def open_run(service: Person, thread: Thread) -> Run:
    """Returns it locked."""
    run = Run.objects.create(
        thread=thread,
        agent=thread.agent,
        is_outside=True,
        requester=service,
        requester_name=service.username,
        title=titles.of(thread.metadata["name"]),
        input={},
        status=RunStatus.RUNNING,
        status_owner=Owner.WORKFLOW,
    )
    detail: dict[str, object] = {"thread_id": thread.pk, "elsewhere": True, **origins.current()}
    trail.record(
        "run.created", owner=Owner.WORKFLOW, actor=service.username, run=run, detail=detail
    )
    live.run_started(run.pk, thread.pk)
    return _lock(run.pk, service, thread)


def obstacle(run: Run) -> str:
    """Why no call on this run's thread may go ahead. Empty if there is no such reason."""
    if run.thread.blocked_at:
        return "This thread is blocked. Its calls are refused until an operator releases it."
    if stop := prepared.first(agents.stops_on(run.agent)):
        return f"An operator has stopped {stop.scope}. Calls are refused until that is released."
    if run.status == RunStatus.CANCELLING:
        return "This thread's run is being cancelled."
    return ""


def follow_cards(run: Run, *, owner: Owner) -> None:
    """A run is waiting while it has a card, though its agent may go on with other calls."""
    if run.status in (RunStatus.RUNNING, RunStatus.WAITING):
        status = RunStatus.WAITING if waits_for_anybody(run.pk) else RunStatus.RUNNING
        if status != run.status:
            move(run, status, owner=owner)


def cancel(run: Run, *, owner: Owner, actor: str | None, blocks: bool) -> None:
    _close_calls(run, "Its run was cancelled.", owner=owner, actor=actor)
    if blocks:
        _block(run, owner=owner, actor=actor)
    run.outside_calls.exclude(report_by=None).update(stop_confirmed=False)
    move(run, RunStatus.CANCELLING, owner=owner, actor=actor)
    dispatch.announce_cancel()
    finish_cancel(run)


def finish_cancel(run: Run) -> None:
    """Ends a run that is being cancelled, once no worker is making a call for it."""
    if run.status != RunStatus.CANCELLING:
        return
    if run.outside_calls.exclude(report_by=None).exclude(server="").exists():
        return
    cut_short = run.outside_calls.exclude(stop_confirmed=None)
    confirmed = list(cut_short.values_list("stop_confirmed", flat=True))
    # With nothing in flight, nothing was stopped. The agent itself may well be running.
    run.stop_confirmed = all(confirmed) if confirmed else None
    move(run, RunStatus.CANCELLED, owner=Owner.EXECUTOR, stop_confirmed=run.stop_confirmed)


def fail(run: Run, halt: Halt) -> None:
    """It blocks the thread, or the next call would open a run with new budgets."""
    _close_calls(run, "Its run has failed.", owner=halt.owner, actor=None)
    _block(run, owner=halt.owner, actor=None)
    run.error = masking.hide(run, halt.reason)
    move(run, RunStatus.FAILED, owner=halt.owner, error=halt.reason)


def end_idle(run: Run) -> None:
    _close_calls(run, "Its run has ended.", owner=Owner.WORKFLOW, actor=None)
    reason = "Its agent has made no call for an hour."
    move(run, RunStatus.SUCCEEDED, owner=Owner.WORKFLOW, reason=reason)


@transaction.atomic
def release(*, person: Person, thread_id: UUID, shown: datetime | None = None) -> Thread:
    """Lets a blocked thread make calls again. `shown` is the `blocked_at` that the person saw."""
    access.require(access.may_operate(person), "releasing a thread needs the operator role")
    thread = prepared.first(threads.locked(thread_id))
    if thread is None or not thread.outside_key:
        raise NotFound(f"No agent that runs elsewhere has a thread {thread_id}.")
    if thread.blocked_at is None:
        return thread
    # The API gives times to the millisecond.
    if shown and abs(shown - thread.blocked_at) >= timedelta(milliseconds=1):
        raise Outdated(
            "This thread has been blocked again since your page showed it, so it was not released."
        )
    thread.blocked_at = None
    thread.save(update_fields=["blocked_at"])
    _record("thread.unblocked", thread.runs.latest("created_at"), Owner.HUMAN, person.username)
    return thread


def _block(run: Run, *, owner: Owner, actor: str | None) -> None:
    run.thread.blocked_at = run.locked_at
    run.thread.save(update_fields=["blocked_at"])
    _record("thread.blocked", run, owner, actor)


def _record(action: str, run: Run, owner: Owner, actor: str | None) -> None:
    trail.record(action, owner=owner, actor=actor, run=run, detail={"thread_id": run.thread_id})
    live.run_changed(run.pk)


def _close_calls(run: Run, why: str, *, owner: Owner, actor: str | None) -> None:
    """No call of an ending run may start later, whatever has been approved."""
    cards.withdraw_all(run, owner=owner, actor=actor)
    undone = run.outside_calls.filter(verdict="", effect=None)
    # A caller that comes back late still learns what its reviewer said.
    for call in undone.exclude(review=None).select_related("review__run"):
        if call.review and (said := call_history.said_instead([call.review])):
            verdict = Verdict.REFUSED if said.is_error else Verdict.ANSWERED
            undone.filter(pk=call.pk).update(verdict=verdict, message=masking.hide(run, said.text))
    undone.update(verdict=Verdict.REFUSED, message=f"{why} {NOT_EXECUTED}")
    run.outside_calls.update(collect_within=None, is_open=False)
