"""Agents, and the workers that offer them."""

from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock.models import Agent, Worker
from interlock.protocol.errors import Conflict, NotFound

# A worker beats every second.
_ALIVE = timedelta(seconds=4)
# An agent outlasts its last worker by this long, so that a restart queues runs and refuses none.
_OFFERED = timedelta(minutes=5)


def ready_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(ready=True, heartbeat_at__gt=Now() - _ALIVE)


def offered() -> QuerySet[Agent]:
    recent = Worker.objects.filter(heartbeat_at__gt=Now() - _OFFERED)
    names = {name for names in recent.values_list("agents", flat=True) for name in names}
    return Agent.objects.filter(name__in=names).order_by("position", "name")


def require_runnable(name: str) -> None:
    errors = dict(offered().values_list("name", "error"))
    if not errors:
        raise Conflict("No worker is running, so no agent is known. Start `interlock worker`.")
    if name not in errors:
        raise NotFound(f"There is no agent {name[:100]!r}. Choose from: {', '.join(errors)}.")
    if errors[name]:
        raise Conflict(
            f"The agent {name!r} failed to load. Fix it and restart the worker. {errors[name]}"
        )


def has_ready_worker(name: str) -> bool:
    loads = Agent.objects.filter(name=name, error="").exists()
    return loads and ready_workers().filter(agents__contains=[name]).exists()


def warnings() -> list[str]:
    found = ready_workers().order_by("created_at").values_list("warnings", flat=True)
    return list(dict.fromkeys(warning for warnings in found for warning in warnings))
