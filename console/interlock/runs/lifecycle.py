"""Starting and cancelling runs."""

from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from interlock import live
from interlock.accounts import access
from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.calls import call_history, journal
from interlock.governance.masks import masking
from interlock.governance.reviews import cards, selections
from interlock.models import Agent, Effect, Person, Run, Thread
from interlock.models.workers import PendingCancel
from interlock.protocol import masks, origins, titles, values
from interlock.protocol.errors import Conflict, Invalid, NotFound, Refusal, TooMany
from interlock.protocol.options import Options
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.values import Json
from interlock.runs import (
    agents,
    attachments,
    dispatch,
    legs,
    outside_runs,
    pending_cancels,
    queue,
    threads,
)
from interlock.runs.transitions import lock_run, move

CANCELLABLE = (RunStatus.RUNNING, RunStatus.QUEUED, RunStatus.WAITING)


def start(
    *,
    person: Person,
    agent: str,
    input: Json,
    thread_id: UUID | None = None,
    options: Options | None = None,
    following: legs.Following | None = None,
) -> Run:
    """In the caller's transaction."""
    require_starter(person)
    try:
        values.check(input, allow_nul=False)
    except Invalid as error:
        raise Invalid.at({"input": error.message}) from None
    masks.refuse_placeholders("input", input)
    if input is None:
        # LangGraph reads None as "go on from the checkpoint", which would revive a cancelled run.
        raise Invalid.at({"input": "This must not be null. Send {} for an empty input."})
    if options:
        options.check()
    agents.require_runnable(agent)
    if queue.holds_at_least(settings.MAX_QUEUED):
        raise TooMany(f"{settings.MAX_QUEUED} runs are queued already. Try again shortly.", 5)
    if thread_id is None:
        thread = Thread.objects.create(agent=agent, creator=person)
    else:
        thread = lock_open_thread(person, agent, thread_id)
    return create(person, thread, input=input, options=options, following=following)


start_run = transaction.atomic(start)


def require_starter(person: Person) -> None:
    access.require(access.may_start(person), "starting a run needs the requester or operator role")


def last_options(person: Person, thread_id: UUID) -> Options:
    """What this person last sent on a thread. Another's may hold keys, which are not lent."""
    own = Run.objects.filter(thread=thread_id, requester=person, compensates=None)
    last = own.order_by("created_at").only("config", "context").last()
    return last.options if last else Options()


@prepared.query
def _masks(agent: str) -> QuerySet[Agent, Json]:
    return Agent.objects.filter(name=agent).values_list("masks", flat=True)


def create(
    person: Person,
    thread: Thread,
    *,
    input: Json,
    title: str = "",
    compensates: Effect | None = None,
    options: Options | None = None,
    following: legs.Following | None = None,
) -> Run:
    options = options or Options()
    if stop := prepared.first(agents.stops_on(thread.agent)):
        why = f" {stop.reason}" if stop.reason else ""
        raise Conflict(
            f"{stop.actor} has stopped {stop.scope}, until an operator releases that.{why}"
        )
    run = Run(
        thread=thread,
        agent=thread.agent,
        requester=person,
        requester_name=person.username,
        masks=_masks(thread.agent)[0],
        compensates=compensates,
        config=options.config,
        context=options.context,
    )
    input = attachments.set_apart(thread.pk, input)
    run.input = masking.hide(run, input)
    run.title = title or titles.of(run.input)
    run.save(force_insert=True)
    legs.open_first(run, following or legs.Following())
    detail = {"thread_id": thread.pk, "input": masking.for_audit(run, input)}
    if options.settings:
        detail["setting_names"] = sorted(options.settings)
    trail.record("run.created", owner=Owner.HUMAN, actor=person.username, run=run, detail=detail)
    dispatch.send(run.pk, run.agent)
    live.run_started(run.pk, thread.pk)
    return run


def lock_open_thread(person: Person, agent: str, thread_id: UUID) -> Thread:
    thread = prepared.first(threads.locked(thread_id))
    if thread is None:
        raise NotFound(f"There is no thread {thread_id}. Leave thread_id out to start a new one.")
    access.require(access.may_start(person, thread), "only an operator may use others' threads")
    threads.require_hosted(thread)
    if thread.pruned_at:
        raise Conflict(
            f"This thread was {thread.fate}, and its conversation is gone. Start a new thread."
        )
    if not thread.agent:
        agents.require_runnable(agent)
        thread.agent = agent
        thread.save(update_fields=["agent"])
    if thread.agent != agent:
        raise Conflict(f"This thread belongs to {thread.agent!r}. Start a new one for {agent!r}.")
    # LangGraph would accept the message, and drop the calls that people are deciding on.
    if waiting := prepared.first(threads.waiting_run(thread.pk)):
        raise Conflict(
            f"This thread is waiting for a decision. Decide or cancel run {waiting.pk} first."
        )
    return thread


@transaction.atomic
def cancel_run(*, person: Person, run_id: UUID, reason: str = "") -> Run:
    run = lock_run(run_id)
    _require_cancellable(person, run)
    if run.status in CANCELLABLE:
        cancel_locked(run, owner=Owner.HUMAN, actor=person.username, reason=reason)
    return run


def _require_cancellable(person: Person, run: Run) -> None:
    access.require(access.may_cancel(person, run), "only an operator may cancel others' runs")
    if run.status in (RunStatus.SUCCEEDED, RunStatus.FAILED):
        raise Conflict(f"This run has already {run.status}, so there is nothing to cancel.")


def cancel_each(*, person: Person, run_ids: list[UUID], reason: str) -> dict[UUID, Run | Refusal]:
    """The cancel of a run that is not refused holds from now on. Its status may follow later."""
    found = _check_each(person, run_ids).values()
    going = [run.pk for run in found if isinstance(run, Run) and run.status in CANCELLABLE]
    pending_cancels.note(going, actor=person.username, reason=reason)
    pending_cancels.begin(going)
    # Again, for a run that ended just before its cancel was noted.
    return _check_each(person, run_ids)


def _check_each(person: Person, run_ids: list[UUID]) -> dict[UUID, Run | Refusal]:
    found = Run.objects.only("status", "requester").in_bulk(run_ids)

    def check(run_id: UUID) -> Run:
        if run_id not in found:
            raise NotFound(f"There is no run {run_id}.")
        _require_cancellable(person, found[run_id])
        return found[run_id]

    return selections.each(run_ids, check)


def carry_out_pending_cancel(run: Run) -> None:
    """The run is locked. The entries name the way by which the cancel came, not the caller's."""
    for pending in PendingCancel.objects.filter(run_id=run.pk):
        pending.delete()
        if run.status in CANCELLABLE:
            via = origins.Via(pending.via) if pending.via else None
            with origins.through(via, pending.token_id):
                cancel_locked(
                    run,
                    owner=Owner.HUMAN,
                    actor=pending.actor,
                    reason=pending.reason,
                    by_stop_switch=via is None,
                )


def cancel_locked(
    run: Run, *, owner: Owner, actor: str | None, reason: str, by_stop_switch: bool = False
) -> None:
    detail: dict[str, object] = {"reason": reason}
    trail.record("run.cancel_requested", owner=owner, actor=actor, run=run, detail=detail)
    if run.is_outside:
        # The switch refuses the thread's calls itself, and its release ends that for all threads.
        outside_runs.cancel(run, owner=owner, actor=actor, blocks=not by_stop_switch)
    elif run.status == RunStatus.RUNNING:
        move(run, RunStatus.CANCELLING, owner=owner, actor=actor)
        dispatch.announce_cancel()
    else:
        cards.withdraw_all(run, owner=owner, actor=actor)
        finish_cancel(run, owner=owner, actor=actor)


def finish_cancel(run: Run, *, owner: Owner, actor: str | None = None) -> None:
    run.stop_confirmed = not run.attempts.filter(stop_confirmed=False).exists()
    close(run, RunStatus.CANCELLED, owner=owner, actor=actor, stop_confirmed=run.stop_confirmed)


def close(
    run: Run, status: RunStatus, *, owner: Owner, actor: str | None = None, **detail: object
) -> None:
    """Ends a locked run, and leaves none of its effects open without a card."""
    journal.close_paused(run)
    if last := call_history.last_attempt(run):
        cards.open_unknown(run, last, [])
    move(run, status, owner=owner, actor=actor, **detail)
