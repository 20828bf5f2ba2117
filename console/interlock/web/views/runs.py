"""One run's timeline."""

from collections.abc import Mapping
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock.accounts import access
from interlock.governance.reviews import review_list
from interlock.governance.reviews.surroundings import Surroundings
from interlock.models import Agent, Effect, Person, Run
from interlock.protocol import durations
from interlock.protocol.errors import Invalid
from interlock.protocol.states import RunStatus
from interlock.runs import (
    attachments,
    elsewhere,
    progress,
    run_list,
    timeline,
    undo_previews,
)
from interlock.runs.lifecycle import cancel_run
from interlock.serving import downloads
from interlock.web import pages
from interlock.web.presenters import run_delays, run_sections, timeline_steps
from interlock.web.presenters.cards import Card

_STEPS = 200
_EFFECTS = 20
_MOST_STEPS = 20_000


def live_run(
    person: Person, params: Mapping[str, str], place: timeline.Place | None = None
) -> pages.Live:
    """Of the timeline, it has what a page lacks that is at `place` or names its mark."""
    run_id = pages.id_in(params, "run")
    if run_id is None:
        raise Invalid("No run is named.")
    run = run_list.get_run_briefly(person, run_id)
    reviews = review_list.on_page_of(run, person, pages.ids_in(params, "review"))
    around = Surroundings(reviews)
    wanted = params.get("steps", "")
    limit = min(int(wanted[:9]), _MOST_STEPS) if wanted.isdecimal() else _STEPS
    history = timeline.after(run, place, params.get("timeline", ""), max(limit, 1))
    mark = history.place.mark
    thread = run_list.list_runs(person, thread=run.thread_id).only("title", "status", "created_at")
    agent = Agent.objects.filter(name=run.agent).first()
    may_operate = access.may_operate(person)
    most_effects = _MOST_STEPS if params.get("effects") == "all" else _EFFECTS
    compensable = _latest_compensable(run, most_effects + 1) if may_operate else []
    undoings = undo_previews.open_tries(run, _EFFECTS)
    context: dict[str, object] = {
        "run": run,
        "agent": agent,
        "sections": run_sections.of(run, agent),
        "cards": [Card(person, review, shared=around) for review in reviews],
        "history": history,
        "mark": mark,
        "timeline_moved": history.is_whole or mark != params.get("timeline"),
        "steps": timeline_steps.of(history.items, run),
        "budgets": _budgets(run),
        "signs": progress.runaway_signs(run),
        "unknown": run_list.unknown_tools([run]).get(run.pk),
        "stages": progress.cancel_stages(run),
        "typing": progress.typing(run),
        "may_rewind": may_operate and not undo_previews.unfinished(run.thread_id).exists(),
        "compensable": compensable[-most_effects:],
        "has_more_compensable": len(compensable) > most_effects,
        "more_steps": history.place.has_earlier and limit < _MOST_STEPS and limit * 5,
        "before": thread.filter(created_at__lt=run.created_at).order_by("created_at").last(),
        "after": thread.filter(created_at__gt=run.created_at).order_by("created_at").first(),
        "held_up": run_delays.held_up(run),
        "silent_since": run_delays.silent_since(run),
        "undoings": undoings,
        # The timeline has the request only once a worker has begun, and only at its very start.
        "shows_request": history.place.has_earlier or not history.place.messages,
        "may_cancel": _may_cancel(person, run),
        "may_read_thread": not run.is_outside and access.may_read_thread(person, run.thread),
        "may_continue": not run.is_outside and access.may_start(person, run.thread),
    }
    if run.is_outside:
        waiting = elsewhere.uncollected(run)[:_EFFECTS]
        context["where"] = elsewhere.whereabouts([run])[run.pk]
        context["uncollected"] = [
            (call, elsewhere.lapses_at(call, call.review)) for call in waiting if call.review
        ]
    return pages.Live(
        "runs/live.html",
        context,
        [review.pk for review in reviews],
        history.place,
        runs=[each.pk for each in undoings],
        ticks=run.status == RunStatus.CANCELLING,
    )


def _latest_compensable(run: Run, count: int) -> list[Effect]:
    effects = undo_previews.compensable(run).only("run", "tool", "args", "compensated")
    return list(effects.order_by("-created_at")[:count])[::-1]


def _may_cancel(person: Person, run: Run) -> bool:
    return access.may_cancel(person, run) and not run.has_ended


def _budgets(run: Run) -> list[tuple[str, str]]:
    if not run.budgets:
        return []
    seconds = progress.spent(run)["active_time"]
    limits = run.limits
    tools = ("Tool calls", f"{run.tool_calls:,} of {limits.tool_calls:,}")
    time = f"{seconds:.0f}s of {durations.words(limits.active_time)}"
    if run.is_outside:
        # Interlock does not see its model.
        return [tools, ("Time in calls", time)]
    return [
        tools,
        ("Model calls", f"{run.model_calls:,} of {limits.model_calls:,}"),
        ("Tokens", f"{run.tokens:,} of {limits.tokens:,}"),
        ("Active time", time),
    ]


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person, run_id: UUID) -> HttpResponse:
    params = request.GET.dict() | {"page": "run", "run": str(run_id)}
    params.pop("timeline", None)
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
