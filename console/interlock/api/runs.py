"""Runs, with their effects and messages."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from ninja import Body, Query, Router, Status

from interlock.api import shapes
from interlock.api.base import Authenticated, answers, outcomes, page
from interlock.api.idempotency import IdempotencyKey, once
from interlock.database import paging
from interlock.governance.reviews.deciding import settle_effect
from interlock.models import Effect, Run
from interlock.protocol.options import Options
from interlock.protocol.states import EffectStatus, RunStatus
from interlock.runs import attachments, elsewhere, long_texts, progress, run_list, undo_previews
from interlock.runs.lifecycle import cancel_each, cancel_run, start_run
from interlock.runs.undoing import compensate, rewind

router = Router()


def _reason(body: shapes.Reason | None) -> str:
    return (body and body.reason) or ""


@router.post("/runs", response=answers(shapes.RunOut, 201), tags=["Runs"], summary="Start a run")
def create_run(
    request: Authenticated, body: Body[shapes.NewRun], key: IdempotencyKey = None
) -> HttpResponse:
    """On a running thread it queues behind. On a waiting thread it is refused with 409."""

    def start() -> Run:
        return start_run(
            person=request.auth,
            agent=body.agent,
            input=body.input,
            thread_id=body.thread_id,
            options=Options(body.config or {}, body.context or {}),
        )

    return once(request, key, start, shapes.RunOut, 201)


@router.get("/runs", response=answers(shapes.RunList), tags=["Runs"])
def list_runs(
    request: Authenticated,
    query: Query[shapes.Paging],
    thread: UUID | None = None,
    status: RunStatus | None = None,
    agent: str | None = None,
    runaway: bool | None = None,
    outputs: bool = True,
) -> dict[str, Any]:
    """An output may hold its whole conversation. With `outputs=false`, each is null."""
    found = run_list.list_runs(request.auth, thread=thread, status=status, agent=agent)
    runaways = found.filter(progress.is_runaway())
    if runaway is not None:
        found = runaways if runaway else found.exclude(pk__in=runaways.values("pk"))
    runs = page(found.defer("input", "trace", *([] if outputs else ["output"])), query)
    shown = long_texts.outputs_of(runs.items) if outputs else [None] * len(runs.items)
    where = elsewhere.whereabouts(runs.items)
    for run, output in zip(runs.items, shown, strict=True):
        run.output, run.where = output, where.get(run.pk)
    return vars(runs) | {"runaways": runaways.count()}


@router.get("/runs/{id}", response=answers(shapes.RunOut), tags=["Runs"])
def get_run(request: Authenticated, id: UUID) -> Run:
    """Its output has the content of its attachments, where a list has only their digests."""
    run = run_list.get_run(request.auth, id)
    run.output = attachments.output_of(run)
    return run


@router.post("/runs/{id}/cancel", response=answers(shapes.RunOut), tags=["Runs"])
def cancel(request: Authenticated, id: UUID, body: Body[shapes.Reason | None] = None) -> Run:
    """A running run reads `cancelling` until all of its processes are gone."""
    return cancel_run(person=request.auth, run_id=id, reason=_reason(body))


@router.post("/cancels", response=answers(shapes.Outcomes), tags=["Runs"])
def cancel_runs(request: Authenticated, body: Body[shapes.Cancels]) -> dict[str, Any]:
    """Each stands or fails alone."""
    return outcomes(
        cancel_each(person=request.auth, run_ids=body.run_ids, reason=body.reason or "")
    )


@router.get("/effects", response=answers(shapes.EffectList), tags=["Effects"])
def list_effects(
    request: Authenticated,
    query: Query[shapes.Paging],
    run: UUID | None = None,
    status: EffectStatus | None = None,
) -> paging.Page[Any]:
    """One item for each tool call that started."""
    return page(run_list.list_effects(request.auth, run=run, status=status), query)


@router.post("/effects/{id}/settle", response=answers(shapes.EffectOut), tags=["Effects"])
def settle(request: Authenticated, id: UUID, body: Body[shapes.Settlement]) -> Effect:
    """Says whether a call with an unknown outcome happened, also after giving up on it."""
    sent = {"type": body.type, "message": body.message}
    return settle_effect(person=request.auth, effect_id=id, body=sent, tries=body.tries)


@router.post("/effects/{id}/compensate", response=answers(shapes.RunOut, 201), tags=["Effects"])
def compensate_effect(
    request: Authenticated, id: UUID, body: Body[shapes.Reason | None] = None
) -> Status[Run]:
    """Answers with the run that calls the tool's `compensate` function."""
    return Status(201, compensate(person=request.auth, effect_id=id, reason=_reason(body)))


@router.get("/messages", response=answers(shapes.MessageList), tags=["Messages"])
def list_messages(
    request: Authenticated,
    query: Query[shapes.Paging],
    thread: UUID | None = None,
    run: UUID | None = None,
) -> paging.Page[Any]:
    messages = page(undo_previews.list_messages(request.auth, thread=thread, run=run), query)
    for message, text in zip(messages.items, long_texts.texts_of(messages.items), strict=True):
        message.text = text
    return messages


@router.get("/messages/{id}/rewind", response=answers(shapes.RewindOut), tags=["Messages"])
def preview_rewind(request: Authenticated, id: UUID) -> undo_previews.RewindPlan:
    """What a rewind would forget, and what it would leave done. It changes nothing."""
    return undo_previews.plan_rewind(request.auth, id)


@router.post("/messages/{id}/rewind", response=answers(shapes.RewindOut), tags=["Messages"])
def rewind_thread(
    request: Authenticated, id: UUID, body: Body[shapes.Reason | None] = None
) -> undo_previews.RewindPlan:
    """Takes an idle thread back to before this message. No effect is undone."""
    return rewind(person=request.auth, message_id=id, reason=_reason(body))
