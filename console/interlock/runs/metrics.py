"""The figures for monitoring. Each query reads only what is open, recent or summed already."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Count, F, Max, OuterRef, QuerySet, Subquery
from django.db.models.functions import Now

from interlock.accounts import access
from interlock.models import Agent, AuditEntry, Person, Review, Run
from interlock.notifications.feeds import feed_list
from interlock.protocol.states import ACTIVE, Owner, ReviewStatus, RunStatus
from interlock.runs import agents, blocks, progress, usage

UNFINISHED = (RunStatus.QUEUED, *ACTIVE)
_RECENT = timedelta(hours=1)
# Keeps a scrape short, however busy the hour was.
_MOST_TIMED = 1000


@dataclass(frozen=True)
class Backlog:
    count: int = 0
    oldest_seconds: float = 0


@dataclass(frozen=True, kw_only=True)
class Metrics:
    agents: list[str]
    # Those of the agents that run elsewhere, each with its number of blocked threads.
    services: dict[str, int]
    # By agent and status, and by agent and kind.
    runs: dict[tuple[str, str], Backlog]
    reviews: dict[tuple[str, str], Backlog]
    runaways: dict[str, int]
    # Over all time, by agent and model.
    usage: list[usage.Total]
    decision_seconds: list[float]
    cancel_seconds: list[float]
    # The agents that each ready worker can run, and its slots.
    workers: list[tuple[set[str], int]]
    feeds: list[feed_list.Lag]


def measure(person: Person) -> Metrics:
    access.require(access.may_see_workers(person), "metrics need the operator or auditor role")
    pending = Review.objects.filter(~access.is_asked_again(), status=ReviewStatus.PENDING)
    decided = Review.objects.filter(status=ReviewStatus.DECIDED, grant=None)
    # Any other owner cancelled a run that had no process to stop, as a run elsewhere has none.
    stopped = Run.objects.filter(
        status=RunStatus.CANCELLED, status_owner=Owner.EXECUTOR, is_outside=False
    )
    asked = AuditEntry.objects.filter(run_id=OuterRef("pk"), action="run.cancel_requested")
    ready = agents.ready_workers().values_list("agents", "failed", "slots")
    runaways = Run.objects.filter(progress.is_runaway())
    known = list(Agent.objects.order_by("name").values_list("name", "is_service"))
    blocked = dict(blocks.blocked().values_list("agent").annotate(count=Count("*")))
    return Metrics(
        agents=[name for name, _ in known],
        services={name: blocked.get(name, 0) for name, is_service in known if is_service},
        runs=_backlogs(Run.objects.filter(status__in=UNFINISHED), "agent", "status", "status_at"),
        reviews=_backlogs(pending, "run__agent", "kind", "created_at"),
        runaways=dict(runaways.values_list("agent").annotate(count=Count("*"))),
        usage=usage.totals(person, usage.Scope(), [usage.By.AGENT, usage.By.MODEL]),
        decision_seconds=_recent(decided, F("created_at"), "closed_at"),
        cancel_seconds=_recent(
            stopped, Subquery(asked.order_by("at").values("at")[:1]), "status_at"
        ),
        workers=[({*named} - {*failed}, slots) for named, failed, slots in ready],
        feeds=feed_list.lags(person),
    )


def _backlogs(
    rows: QuerySet[Any], agent: str, kind: str, since: str
) -> dict[tuple[str, str], Backlog]:
    groups = rows.values_list(agent, kind).annotate(count=Count("*"), age=Max(Now() - F(since)))
    return {(name, of): Backlog(count, age.total_seconds()) for name, of, count, age in groups}


def _recent(rows: QuerySet[Any], start: F | Subquery, end: str) -> list[float]:
    latest = rows.filter(**{f"{end}__gt": Now() - _RECENT}).order_by(f"-{end}")
    spans = latest.annotate(began=start).values_list("began", end)[:_MOST_TIMED]
    return sorted((ended - began).total_seconds() for began, ended in spans if began)
