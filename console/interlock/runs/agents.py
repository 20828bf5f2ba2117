"""Agents, and the workers that offer them."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Count, Exists, Func, OuterRef, QuerySet
from django.db.models.functions import Now

from interlock.accounts import access
from interlock.database import prepared
from interlock.governance.rules import rulebooks, versions
from interlock.models import Agent, Attempt, Person, Run, Stop, Worker
from interlock.models.workers import ALIVE, PendingCancel
from interlock.protocol import values
from interlock.protocol.errors import Conflict, NotFound
from interlock.protocol.values import Json

# An agent outlasts its last worker by this long, so that a restart queues runs and refuses none.
_OFFERED = timedelta(minutes=5)


def ready_workers() -> QuerySet[Worker]:
    return Worker.objects.ready()


def _recent_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(heartbeat_at__gt=Now() - _OFFERED)


def _that_loaded(among: QuerySet[Worker], names: list[str] | Func) -> QuerySet[Worker]:
    return among.filter(agents__contains=names).exclude(failed__contains=names)


def offered() -> QuerySet[Agent]:
    names = {name for names in _recent_workers().values_list("agents", flat=True) for name in names}
    return Agent.objects.filter(name__in=names).order_by("position", "name")


def with_services() -> list[Agent]:
    """All that can have runs: the offered agents, and then the services."""
    return [*offered(), *Agent.objects.filter(is_service=True).order_by("name")]


@prepared.query
def _runnable(name: str) -> QuerySet[Agent, Any]:
    this = Func(OuterRef("name"), template="ARRAY[%(expressions)s]")
    loaded = _that_loaded(_recent_workers(), this)
    return Agent.objects.filter(Exists(loaded), name=name, error="").values_list("pk")


def require_runnable(name: str) -> None:
    if _runnable(name):
        return
    errors = dict(offered().values_list("name", "error"))
    if Agent.objects.filter(name=values.storable(name), is_service=True).exists():
        raise _runs_elsewhere(name)
    if not errors and _recent_workers().exists():
        raise NotFound(f"There is no agent {name[:100]!r}. This console hosts no graphs.")
    if not errors:
        raise Conflict("No worker is running, so no agent is known. Start `interlock worker`.")
    if name not in errors:
        raise NotFound(f"There is no agent {name[:100]!r}. Choose from: {', '.join(errors)}.")
    # Without an error, a worker that has the agent has either gone or only just arrived.
    if errors[name] or not _runnable(name):
        why = errors[name] or "The worker's log has the error."
        raise Conflict(f"The agent {name!r} failed to load. Fix it and restart the worker. {why}")


def workers_for(name: str) -> QuerySet[Worker]:
    return _that_loaded(ready_workers(), [name])


def are_served(names: list[str]) -> bool:
    return ready_workers().filter(agents__overlap=names).exists()


def warnings() -> list[str]:
    return [*_of_workers("warnings"), *policy_warnings()]


def policy_warnings() -> list[str]:
    broken = [f"{error} The last good version stays in force." for error in policy_errors()]
    shortfalls = rulebooks.shortfalls([agent.rulebook for agent in with_services()])
    return [*broken, *_of_workers("policy_warnings"), *shortfalls]


def _of_workers(column: str) -> list[str]:
    found = ready_workers().order_by("created_at").values_list(column, flat=True)
    return list(dict.fromkeys(warning for warnings in found for warning in warnings or ()))


def policy_errors() -> list[str]:
    found = ready_workers().exclude(policy_error="").order_by("created_at")
    return list(dict.fromkeys(found.values_list("policy_error", flat=True)))


def tools_of(agent: Agent) -> list[Json]:
    return versions.parsed(agent.policy).policy.applied_to(agent.tools)


def get_agent(name: str) -> Agent:
    agent = next((agent for agent in Agent.objects.all() if agent.name == name), None)
    if agent is None:
        raise NotFound(f"There is no agent {name[:100]!r}.")
    return agent


def get_hosted(name: str) -> Agent:
    agent = get_agent(name)
    if agent.is_service:
        raise _runs_elsewhere(name)
    return agent


def _runs_elsewhere(service: str) -> NotFound:
    return NotFound(f"{service} is a service. It runs elsewhere, so Interlock cannot start it.")


def stops() -> list[Stop]:
    """Each with its `runs_left`."""
    found = list(Stop.objects.order_by("agent"))
    if found:
        pending = Run.objects.filter(pk__in=PendingCancel.objects.values("run_id"))
        left = dict(pending.values_list("agent").annotate(Count("pk")))
        for stop in found:
            stop.runs_left = left.get(stop.agent, 0) if stop.agent else sum(left.values())
    return found


@prepared.query
def stops_on(agent: str) -> QuerySet[Stop]:
    return Stop.objects.filter(agent__in=["", agent]).order_by("agent")


@dataclass(frozen=True)
class WorkerState:
    worker: Worker
    # "ready", "not taking runs" while it starts or drains, or "gone".
    state: str
    running: int


def workers(person: Person) -> list[WorkerState]:
    access.require(access.may_see_workers(person), "seeing workers needs the operator role")
    busy = dict(Attempt.objects.filter(ended_at=None).values_list("worker").annotate(Count("pk")))
    alive = set(Worker.objects.filter(heartbeat_at__gt=Now() - ALIVE).values_list("pk", flat=True))
    rows = sorted(Worker.objects.order_by("-created_at")[:200], key=lambda row: row.pk not in alive)
    return [
        WorkerState(
            row,
            ("ready" if row.ready else "not taking runs") if row.pk in alive else "gone",
            busy.get(row.name, 0),
        )
        for row in rows
    ]
