"""The list of runs, and one run's timeline."""

from collections.abc import Mapping
from uuid import UUID

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock.accounts import access
from interlock.database import paging
from interlock.models import Agent, Person, Run
from interlock.protocol import durations
from interlock.protocol.errors import Invalid
from interlock.protocol.states import ReviewStatus, RunStatus
from interlock.protocol.values import Json
from interlock.runs import agents, attachments, progress, queue, run_list, undo_previews
from interlock.runs.lifecycle import cancel_run
from interlock.runs.timeline import timeline
from interlock.serving import downloads
from interlock.web import pages
from interlock.web.presenters import timeline_steps
from interlock.web.presenters.cards import Card

_STEPS = 200
_MOST_STEPS = 20_000


def live_list(person: Person, params: Mapping[str, str]) -> pages.Live:
    filters = pages.filters_in(params, "status", "agent", "thread")
    found = run_list.list_runs(
        person,
        thread=pages.id_in(filters, "thread"),
        status=filters.get("status"),
        agent=filters.get("agent"),
    ).defer("input", "output", "trace")
    cursor = params.get("cursor")
    page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE, newest_first=True)
    unknown = run_list.unknown_tools(page.items)
    context = {
        "rows": [
            (run, progress.fullest_budget(run), progress.runaway_signs(run), unknown.get(run.pk))
            for run in page.items
        ],
        "cancellable": {run.pk for run in page.items if _may_cancel(person, run)},
        "filters": filters,
        "pager": pages.pager(filters, cursor, page.next_cursor),
    }
    return pages.Live("runs/table.html", context)


@require_safe
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    params = request.GET.dict()
    context = live_list(person, params).context
    context |= {
        "agents": agents.offered().only("name"),
        "statuses": [run_list.UNFINISHED, *RunStatus],
    }
    return pages.show(request, person, "runs/index.html", context, socket=params | {"page": "runs"})


def live_run(person: Person, params: Mapping[str, str]) -> pages.Live:
    run_id = pages.id_in(params, "run")
    if run_id is None:
        raise Invalid("No run is named.")
    run = run_list.get_run(person, run_id)
    lost_to_others = Q(pk__in=pages.ids_in(params, "review")) & ~Q(closed_by=person.username)
    shown = run.reviews.filter(Q(status=ReviewStatus.PENDING) | lost_to_others)
    cards = [Card(person, review) for review in shown.order_by("created_at")]
    wanted = params.get("steps", "")
    limit = min(int(wanted[:9]), _MOST_STEPS) if wanted.isdecimal() else _STEPS
    history = timeline(run, max(limit, 1))
    thread = run_list.list_runs(person, thread=run.thread_id).only("title", "status", "created_at")
    agent = Agent.objects.filter(name=run.agent).first()
    may_operate = access.may_operate(person)
    context = {
        "run": run,
        "agent": agent,
        "input": _beside_messages(run.input) if agent and agent.takes_messages else run.input,
        "cards": cards,
        "steps": timeline_steps.of(history.items, run.rewound_from),
        "budgets": _budgets(run),
        "signs": progress.runaway_signs(run),
        "unknown": run_list.unknown_tools([run]).get(run.pk),
        "stages": progress.cancel_stages(run),
        "typing": progress.typing(run),
        "may_rewind": may_operate and not undo_previews.unfinished(run.thread_id).exists(),
        "compensable": undo_previews.compensable(run).order_by("created_at") if may_operate else [],
        "more_steps": history.has_earlier and limit < _MOST_STEPS and limit * 5,
        "before": thread.filter(created_at__lt=run.created_at).order_by("created_at").last(),
        "after": thread.filter(created_at__gt=run.created_at).order_by("created_at").first(),
        "held_up": _held_up(run),
        "may_cancel": _may_cancel(person, run),
        "may_continue": access.may_start(person, run.thread),
    }
    return pages.Live("runs/live.html", context, [card.review.pk for card in cards])


def _beside_messages(input: Json) -> Json:
    """The timeline shows the messages."""
    return {k: v for k, v in input.items() if k != "messages"} if isinstance(input, dict) else None


def _may_cancel(person: Person, run: Run) -> bool:
    return access.may_cancel(person, run) and not run.has_ended


def _budgets(run: Run) -> list[tuple[str, str]]:
    if not run.budgets:
        return []
    seconds = progress.spent(run)["active_time"]
    limits = run.limits
    return [
        ("Tool calls", f"{run.tool_calls:,} of {limits.tool_calls:,}"),
        ("Model calls", f"{run.model_calls:,} of {limits.model_calls:,}"),
        ("Tokens", f"{run.tokens:,} of {limits.tokens:,}"),
        ("Active time", f"{seconds:.0f}s of {durations.words(limits.active_time)}"),
    ]


def _held_up(run: Run) -> str:
    if run.status != RunStatus.QUEUED:
        return ""
    if queue.run_ahead_of(run):
        return "It starts when the run before it on this thread has ended."
    if not agents.has_ready_worker(run.agent):
        return "No worker can run this agent now. It starts when one can."
    return ""


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person, run_id: UUID) -> HttpResponse:
    params = request.GET.dict() | {"page": "run", "run": str(run_id)}
    context = live_run(person, params).context
    return pages.show(request, person, "runs/show.html", context, socket=params)


@require_safe
@pages.signed_in
def attachment(request: HttpRequest, person: Person, run_id: UUID, digest: str) -> HttpResponse:
    return downloads.of_attachment(attachments.read(person, run_id, digest))


@require_POST
@pages.signed_in
def cancel(request: HttpRequest, person: Person, run_id: UUID) -> HttpResponse:
    cancel_run(person=person, run_id=run_id, reason=request.POST.get("reason", ""))
    if pages.is_htmx(request):
        # The socket shows the progress. A reload would wipe a draft of the next message.
        return HttpResponse(status=204)
    return pages.go(request, reverse("run", args=[run_id]))
