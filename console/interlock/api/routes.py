"""Each route parses, calls one action or query, and answers."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from ninja import Body, Query, Status

from interlock import access
from interlock.actions.reviews import decide, decide_each
from interlock.actions.runs import cancel_run, start_run
from interlock.actions.undoing import compensate, rewind
from interlock.api import shapes
from interlock.api.base import Authenticated, api
from interlock.models import Review, Run
from interlock.protocol.errors import Refusal
from interlock.protocol.states import ReviewStatus, RunStatus
from interlock.queries import agents, audit, paging, reviews, runs, undoing

__all__ = ["api"]

_ERRORS = frozenset({401, 403, 404, 409, 413, 422})


def _answers(shape: type, status: int = 200) -> dict[Any, type]:
    return {status: shape, _ERRORS: shapes.Error}


def _page(rows: QuerySet[Any], wanted: shapes.Paging) -> paging.Page[Any]:
    return paging.page(rows, cursor=wanted.cursor, limit=wanted.limit)


def _reason(body: shapes.Reason | None) -> str:
    return (body and body.reason) or ""


@api.post("/runs", response=_answers(shapes.RunOut, 201), tags=["Runs"], summary="Start a run")
def create_run(request: Authenticated, body: Body[shapes.NewRun]) -> Status[Run]:
    """On a running thread it queues behind. On a waiting thread it is refused with 409."""
    run = start_run(
        person=request.auth, agent=body.agent, input=body.input, thread_id=body.thread_id
    )
    return Status(201, run)


@api.get("/runs", response=_answers(shapes.RunList), tags=["Runs"])
def list_runs(
    request: Authenticated,
    query: Query[shapes.Paging],
    thread: UUID | None = None,
    status: RunStatus | None = None,
) -> paging.Page[Any]:
    return _page(runs.list_runs(request.auth, thread=thread, status=status), query)


@api.get("/runs/{id}", response=_answers(shapes.RunOut), tags=["Runs"])
def get_run(request: Authenticated, id: UUID) -> Run:
    return runs.get_run(request.auth, id)


@api.post("/runs/{id}/cancel", response=_answers(shapes.RunOut), tags=["Runs"])
def cancel(request: Authenticated, id: UUID, body: Body[shapes.Reason | None] = None) -> Run:
    """A running run reads `cancelling` until all of its processes are gone."""
    return cancel_run(person=request.auth, run_id=id, reason=_reason(body))


@api.get("/reviews", response=_answers(shapes.ReviewList), tags=["Reviews"])
def list_reviews(
    request: Authenticated,
    query: Query[shapes.Paging],
    run: UUID | None = None,
    status: ReviewStatus | None = None,
) -> paging.Page[Any]:
    return _page(reviews.list_reviews(request.auth, run=run, status=status), query)


@api.get("/reviews/{id}", response=_answers(shapes.ReviewOut), tags=["Reviews"])
def get_review(request: Authenticated, id: UUID) -> Review:
    return reviews.get_review(request.auth, id)


@api.post("/reviews/{id}/decision", response=_answers(shapes.ReviewOut), tags=["Reviews"])
def decide_review(request: Authenticated, id: UUID, body: Body[shapes.NewDecision]) -> Review:
    """Of two decisions at once, one wins. The other gets 409, naming the winner."""
    sent = {name: getattr(body, name) for name in body.model_fields_set - {"version"}}
    return decide(person=request.auth, review_id=id, body=sent, version=body.version)


@api.post("/decisions", response=_answers(shapes.Outcomes), tags=["Reviews"])
def decide_reviews(request: Authenticated, body: Body[shapes.Decisions]) -> dict[str, Any]:
    """The same decision for each review. Each stands or fails alone."""
    sent = {"type": body.type, "message": body.message}
    outcomes = decide_each(person=request.auth, review_ids=body.review_ids, body=sent)
    return {
        "items": [
            {"review_id": id, "status": outcome.status, "detail": outcome.message}
            if isinstance(outcome, Refusal)
            else {"review_id": id, "status": 200, "detail": None}
            for id, outcome in outcomes.items()
        ]
    }


@api.get("/effects", response=_answers(shapes.EffectList), tags=["Effects"])
def list_effects(
    request: Authenticated, query: Query[shapes.Paging], run: UUID | None = None
) -> paging.Page[Any]:
    """One item for each tool call that started."""
    return _page(runs.list_effects(request.auth, run=run), query)


@api.post("/effects/{id}/compensate", response=_answers(shapes.RunOut, 201), tags=["Effects"])
def compensate_effect(
    request: Authenticated, id: UUID, body: Body[shapes.Reason | None] = None
) -> Status[Run]:
    """Answers with the run that calls the tool's `compensate` function."""
    return Status(201, compensate(person=request.auth, effect_id=id, reason=_reason(body)))


@api.get("/messages", response=_answers(shapes.MessageList), tags=["Messages"])
def list_messages(
    request: Authenticated,
    query: Query[shapes.Paging],
    thread: UUID | None = None,
    run: UUID | None = None,
) -> paging.Page[Any]:
    return _page(undoing.list_messages(request.auth, thread=thread, run=run), query)


@api.get("/messages/{id}/rewind", response=_answers(shapes.RewindOut), tags=["Messages"])
def preview_rewind(request: Authenticated, id: UUID) -> undoing.RewindPlan:
    """What a rewind would forget, and what it would leave done. It changes nothing."""
    return undoing.plan_rewind(request.auth, id)


@api.post("/messages/{id}/rewind", response=_answers(shapes.RewindOut), tags=["Messages"])
def rewind_thread(
    request: Authenticated, id: UUID, body: Body[shapes.Reason | None] = None
) -> undoing.RewindPlan:
    """Takes an idle thread back to before this message. No effect is undone."""
    return rewind(person=request.auth, message_id=id, reason=_reason(body))


@api.get("/agents", response=_answers(shapes.AgentList), tags=["Agents"])
def list_agents(request: Authenticated) -> paging.Page[Any]:
    access.require_entry(request.auth)
    return paging.Page(list(agents.offered()), None)


@api.get("/audit", response=_answers(shapes.EntryList), tags=["Audit"])
def list_audit_entries(
    request: Authenticated, query: Query[shapes.Paging], run: UUID | None = None
) -> paging.Page[Any]:
    return _page(audit.list_entries(request.auth, run=run), query)
