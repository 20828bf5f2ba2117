"""Takes the gateway's requests from Postgres, keeps them leased, and hears of their cancels."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

import psycopg

from interlock.conf import variables
from interlock.conf.environment import Environment
from interlock.database import connections
from interlock.governance.gateway import requests
from interlock.protocol.gateway import Wanted
from interlock.protocol.upstreams import Upstream
from interlock.runs import dispatch
from interlock.runtime.worker.live_policy import LivePolicy
from interlock.runtime.worker.pool import Pool

if TYPE_CHECKING:
    from interlock.runtime.worker.upstreams.calls import Calls

# A notice wakes it at once. This is for one that came while it was reconnecting.
_LOOK_SECONDS = 1
_CLAIM = """
    UPDATE interlock_gatewayrequest AS request SET wanted = NULL, held_until = now() + %s
    FROM (
        SELECT id, wanted FROM interlock_gatewayrequest WHERE wanted IS NOT NULL AND project_id = %s
        FOR UPDATE SKIP LOCKED
    ) AS queued
    WHERE request.id = queued.id RETURNING request.id, queued.wanted
"""
_RENEW = """
    UPDATE interlock_gatewayrequest SET held_until = now() + %s WHERE id IN (
        SELECT id FROM interlock_gatewayrequest WHERE id = ANY(%s) AND held_until IS NOT NULL
        FOR UPDATE SKIP LOCKED
    )
"""
_CANCELLED = """
    SELECT request.id FROM interlock_gatewayrequest AS request
    JOIN interlock_run AS run ON run.id = request.run_id
    WHERE request.id = ANY(%s) AND request.tries IS NOT NULL
        AND run.status IN ('cancelling', 'cancelled')
"""


class GatewayDesk:
    """It has a connection of its own and waits for no lock, so a cancel always gets through."""

    def __init__(
        self,
        pool: Pool,
        policy: LivePolicy,
        folder: Path,
        environment: Environment,
        grace_seconds: float,
    ) -> None:
        self._pool, self._policy = pool, policy
        self._site = folder, environment, grace_seconds
        self._calls: Calls | None = None
        self._is_claiming = False

    @property
    def is_empty(self) -> bool:
        return not (self._is_claiming or (self._calls and self._calls.held()))

    def stop_all(self, reason: str) -> None:
        if calls := self._calls:
            for request_id in calls.held():
                calls.stop(request_id, reason)

    def listen(self) -> None:
        """Goes on until the connection to Postgres is lost. Without a server, it does nothing."""
        if not (self._calls or self._upstreams()):
            return
        # Late, since the MCP library takes time and memory that most workers can save.
        from interlock.runtime.worker.upstreams.calls import Calls

        calls = self._calls = self._calls or Calls(*self._site)
        with connections.connect(variables.database_url()) as listener:
            listener.execute(f"LISTEN {requests.TO_WORKERS}")
            listener.execute(f"LISTEN {dispatch.CANCEL_CHANNEL}")
            heard: set[str] = set()
            due_at = 0.0
            while True:
                if is_due := time.monotonic() >= due_at:
                    due_at = time.monotonic() + _LOOK_SECONDS
                    calls.keep_ready(self._upstreams())
                    if held := calls.held():
                        listener.execute(_RENEW, [requests.HELD_FOR, held])
                if (is_due or dispatch.CANCEL_CHANNEL in heard) and (held := calls.held()):
                    for (request_id,) in listener.execute(_CANCELLED, [held]).fetchall():
                        calls.stop(request_id, "Its run was cancelled.")
                self._claim(listener, calls)
                notices = listener.notifies(timeout=max(0, due_at - time.monotonic()), stop_after=1)
                heard = {notice.channel for notice in notices}

    def _claim(self, listener: psycopg.Connection[Any], calls: "Calls") -> None:
        # Set before `draining` is read, so that the worker cannot end between the two.
        self._is_claiming = True
        try:
            if not self._pool.draining:
                found = listener.execute(_CLAIM, [requests.HELD_FOR, self._policy.project_id])
                taken: list[tuple[UUID, str]] = found.fetchall()
                for request_id, wanted in taken:
                    calls.begin(request_id, Wanted(**json.loads(wanted)))
        finally:
            self._is_claiming = False

    def _upstreams(self) -> list[Upstream]:
        return [
            upstream
            for service, version in self._pool.policies.items()
            for upstream in version.policy.upstreams.values()
            if service in upstream.services
        ]
