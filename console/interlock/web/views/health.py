from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from interlock import live
from interlock.database.sweeps import takes_writes
from interlock.runs import agents
from interlock.serving import disk


@require_safe
def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"alive": True})


@require_safe
def ready(request: HttpRequest) -> JsonResponse:
    try:
        database = takes_writes()
        worker = database and agents.ready_workers().exists()
    except Error:
        database = worker = False
    parts = {"database": database, "redis": live.redis_answers(), "worker": worker}
    parts["disk"] = not disk.is_full(ask_postgres=database)
    response = JsonResponse(parts, status=200 if all(parts.values()) else 503)
    # Django logs every 5xx as an error, and this one is routine during start-up.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response
