from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from interlock import live
from interlock.queries import agents


@require_safe
def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"alive": True})


@require_safe
def ready(request: HttpRequest) -> JsonResponse:
    try:
        database, worker = True, agents.ready_workers().exists()
    except Error:
        database = worker = False
    parts = {"database": database, "redis": live.redis_answers(), "worker": worker}
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)
