"""A thread's turns on one page."""

from collections.abc import Mapping, Set
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from interlock.accounts import access
from interlock.governance.reviews import review_list
from interlock.models import Agent, Person
from interlock.protocol.errors import Invalid
from interlock.protocol.states import Role, RunStatus
from interlock.runs import conversations, progress, run_list, timeline
from interlock.web import pages
from interlock.web.presenters import run_delays, timeline_steps, turns

_FOLDED_STEPS = 200


def live(person: Person, params: Mapping[str, str], known: Set[str] = frozenset()) -> pages.Live:
    """The parts whose digests are `known` may be left empty."""
    thread_id = pages.id_in(params, "thread")
    if thread_id is None:
        raise Invalid("No thread is named.")
    thread = conversations.get_thread(person, thread_id)
    page = conversations.turns(thread, pages.id_in(params, "until"))
    current = conversations.current(thread)
    agent = Agent.objects.filter(name=thread.agent).first()
    is_chat = bool(agent and agent.takes_messages)
    shown, drafts = (pages.ids_in(params, name) for name in ("review", "drafts"))
    cards = turns.cards_of(person, page.runs, shown, drafts)
    told = turns.of(person, thread, page.runs, cards, is_chat=is_chat, known=known)
    context: dict[str, object] = {
        "thread": thread,
        "agent": agent,
        "is_chat": is_chat,
        "page": page,
        "turns": told,
        "current": current,
        "may_continue": access.may_start(person, thread),
    }
    if current:
        context |= {
            "is_elsewhere": current not in page.runs,
            "may_cancel": access.may_cancel(person, current),
            "typing": progress.typing(current),
            "held_up": run_delays.held_up(current),
            "silent_since": run_delays.silent_since(current),
        }
    return pages.Live(
        "conversation/live.html",
        context,
        [card.review.pk for card in cards],
        runs=[run.pk for run in (*page.runs, current) if run],
        ticks=current is not None and current.status == RunStatus.CANCELLING,
    )


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person, thread_id: UUID) -> HttpResponse:
    params = pages.filters_in(request.GET.dict(), "until")
    params |= {"page": "conversation", "thread": str(thread_id)}
    try:
        context = live(person, params).context
    except conversations.HasNoConversation:
        return redirect(f"{reverse('runs')}?thread={thread_id}")
    return pages.show(request, person, "conversation/page.html", context, socket=params)


@require_safe
@pages.signed_in
def turn(request: HttpRequest, person: Person, run_id: UUID) -> HttpResponse:
    """Leads to a run's place in its conversation."""
    run = run_list.get_run_briefly(person, run_id)
    # A former operator still reads their own runs on other people's threads.
    if run.is_outside or not access.may_read_thread(person, run.thread):
        return redirect("run", run.pk)
    query = "" if conversations.is_among_latest(run) else f"?until={run.pk}"
    return redirect(f"{reverse('conversation', args=[run.thread_id])}{query}#turn-{run.pk}")


@require_safe
@pages.signed_in
def steps(request: HttpRequest, person: Person, run_id: UUID) -> HttpResponse:
    """What a turn's fold lacks, given the mark of what it has."""
    run = run_list.get_run_briefly(person, run_id)
    history = timeline.after(run, None, request.GET.get("timeline", ""), _FOLDED_STEPS)
    told = timeline_steps.of(history.items, run)
    return render(
        request, "conversation/steps.html", {"run": run, "history": history, "steps": told}
    )


def landing(person: Person) -> str:
    """Where somebody goes after signing in, unless they asked for a page."""
    has_other_work = access.holds(person, Role.REVIEWER, Role.OPERATOR, Role.AUDITOR)
    if has_other_work or not access.may_start(person) or review_list.inbox(person).exists():
        return reverse("inbox")
    thread_id = conversations.latest_of(person)
    return reverse("conversation", args=[thread_id]) if thread_id else reverse("agents")
