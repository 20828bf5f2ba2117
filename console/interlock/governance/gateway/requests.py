"""A web process's side of a gateway request: queueing it, reading its reply, and leaving.

A request's row is locked before its run. So a caller that leaves or cancels is either ahead of the
guard's verdict, and nothing starts, or behind it.
"""

import json
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock.database import locks, prepared
from interlock.governance.outside import answers, closing, finding
from interlock.governance.rules import versions
from interlock.models import Agent, GatewayRequest, Worker
from interlock.protocol import gateway
from interlock.protocol.errors import Forbidden, NotFound
from interlock.protocol.gateway import Reply, Stage, Wanted
from interlock.protocol.upstreams import Upstream

TO_WORKERS = "interlock_gateway_requests"
TO_WEB = "interlock_gateway_replies"
# Each side renews its claim once a second.
WANTED_FOR = timedelta(seconds=5)
HELD_FOR = timedelta(seconds=10)
# How long a row outlasts its caller, whose cancel may come after it has hung up.
KEPT_FOR = timedelta(minutes=1)
NO_WORKER = Reply(Stage.UNAVAILABLE, "No worker is running. Start `interlock worker`.")
CANCELLED = Reply(Stage.SAID, gateway.error("This request was cancelled by its caller."))

_QUEUE = """
    INSERT INTO interlock_gatewayrequest
        (id, key, project_id, wanted, wanted_until, expires_at, is_cancelled)
    VALUES (%s, %s, %s, %s, now() + %s, now() + %s, false)
    ON CONFLICT (id) DO UPDATE SET wanted = excluded.wanted, reply = NULL,
        wanted_until = excluded.wanted_until, expires_at = excluded.expires_at
"""
_TAKE_REPLY = """
    UPDATE interlock_gatewayrequest AS request
    SET reply = NULL, wanted_until = NULL, expires_at = now() + %s
    FROM (SELECT id, reply FROM interlock_gatewayrequest WHERE id = %s FOR UPDATE) AS before
    WHERE request.id = before.id AND before.reply IS NOT NULL RETURNING before.reply
"""
_KEEP = """
    UPDATE interlock_gatewayrequest SET expires_at = greatest(expires_at, now() + %s)
    WHERE id = %s RETURNING call_id, is_cancelled
"""


@prepared.query
def _service(name: str) -> QuerySet[Agent, tuple[str, int | None]]:
    return Agent.objects.filter(name=name).values_list("policy", "project")


@prepared.query
def _ready_worker(project_id: int) -> QuerySet[Worker, tuple[UUID]]:
    return Worker.objects.ready().filter(project_id=project_id).values_list("pk")


@prepared.query
def _cancelled(key: str) -> QuerySet[GatewayRequest, tuple[UUID]]:
    return GatewayRequest.objects.filter(key=key, is_cancelled=True).values_list("pk")


def upstream_for(service: str, server: str) -> Upstream:
    """As the policy in force has it, if this service may use it."""
    [(digest, _)] = _service(service)
    found = versions.parsed(digest).policy.upstreams.get(server)
    if found is None:
        raise NotFound(f"There is no MCP server {server[:100]!r}. interlock.toml names each one.")
    if service not in found.services:
        raise Forbidden(f"{service} may not use {server}. Add it to `services` in [mcp.{server}].")
    return found


def is_served(service: str) -> bool:
    [(_, project_id)] = _service(service)
    return project_id is not None and bool(_ready_worker(project_id))


@transaction.atomic
def queue(request_id: UUID, key: str, wanted: Wanted, *, is_unique: bool) -> Reply | None:
    """None means that a worker will reply. `is_unique` says that no other request has this key."""
    locks.lock_key(key)
    cancelled = _cancelled(key)
    if (request_id,) in cancelled or (is_unique and cancelled):
        return CANCELLED
    if not is_served(wanted.service):
        return NO_WORKER
    [(_, project_id)] = _service(wanted.service)
    row = [request_id, key, project_id, gateway.dumped(wanted), WANTED_FOR, KEPT_FOR]
    prepared.later(_QUEUE, row)
    prepared.later(f"NOTIFY {TO_WORKERS}")
    return None


def is_there(request_id: UUID) -> bool:
    return GatewayRequest.objects.filter(pk=request_id).exists()


def take_reply(request_id: UUID, hold: float) -> Reply | None:
    if not (
        taken := prepared.execute(_TAKE_REPLY, [timedelta(seconds=hold) + KEPT_FOR, request_id])
    ):
        return None
    fields = json.loads(taken[0][0])
    return Reply(**fields | {"stage": Stage(fields["stage"])})


def standing(request_id: UUID) -> Reply | None:
    """For a request that has been waiting. None if a worker must put its call to the guard."""
    kept = prepared.first(prepared.execute(_KEEP, [KEPT_FOR, request_id]))
    call_id, is_cancelled = kept or (None, False)
    if call_id is None:
        return None
    if is_cancelled:
        return CANCELLED
    answer = answers.standing(finding.with_thread(call_id)[0])
    return gateway.reply_to(answer) if answer else None


@transaction.atomic
def finish(request_id: UUID, *, is_final: bool) -> None:
    """Its caller is about to get the answer."""
    delete = """
        DELETE FROM interlock_gatewayrequest WHERE id = %s AND tries IS NULL AND NOT is_cancelled
        RETURNING call_id
    """
    for (call_id,) in prepared.execute(delete, [request_id]):
        if call_id and is_final:
            closing.delivered(call_id)


def leave(request_id: UUID) -> None:
    """Its caller has gone, and may come back. Its card stays, but nothing starts for it."""
    GatewayRequest.objects.filter(pk=request_id).update(
        wanted=None, reply=None, wanted_until=None, expires_at=Now() + KEPT_FOR
    )


@transaction.atomic
def cancel(key: str, *, is_unique: bool) -> None:
    """Withdraws the calls of the requests that have this key. One that has started goes on."""
    locks.lock_key(key)
    named = GatewayRequest.objects.filter(key=key)
    found = list(named.select_for_update().order_by("pk").values_list("pk", "call_id"))
    if is_unique and not found:
        # The request itself may still be on its way.
        GatewayRequest.objects.create(key=key, is_cancelled=True, expires_at=Now() + KEPT_FOR)
    for request_id, call_id in found:
        put_reply(request_id, CANCELLED)
        if call_id:
            closing.withdraw(call_id, "Its caller cancelled it.")
    named.update(is_cancelled=True)


def put_reply(request_id: UUID, reply: Reply) -> None:
    """It is dropped if the caller has gone."""
    update = """
        UPDATE interlock_gatewayrequest SET reply = %s, wanted = NULL
        WHERE id = %s AND wanted_until IS NOT NULL AND NOT is_cancelled
    """
    prepared.later(update, [gateway.dumped(reply), request_id])
    prepared.later("SELECT pg_notify(%s, %s)", [TO_WEB, str(request_id)])
