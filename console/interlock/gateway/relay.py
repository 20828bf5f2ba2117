"""Takes one request to a worker, and waits with its caller for a decision and for the result."""

import asyncio
import dataclasses
import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

from django.db import Error

from interlock.database import failures, threads
from interlock.gateway import callers, replies
from interlock.gateway.callers import Caller
from interlock.governance.gateway import endings, requests
from interlock.protocol import gateway
from interlock.protocol.errors import Refusal
from interlock.protocol.gateway import Reply, Stage
from interlock.protocol.values import Json
from interlock.serving import waiting

logger = logging.getLogger(__name__)

# For a caller that has come back to a call in flight.
_LOOK_SECONDS = 0.25
# A ready worker takes a request at once, unless it has yet to load the MCP library.
_QUEUED_SECONDS = 20
_NOT_TAKEN = Reply(Stage.UNAVAILABLE, "No worker has taken the request. See the worker's log.")
_OUTAGE = gateway.error(
    "Interlock's database is not answering, so it cannot tell whether this call has run. Make the "
    "same call again later, with the same arguments, to get its outcome."
)

_leaving: set[asyncio.Task[Any]] = set()


class Relay:
    def __init__(
        self, caller: Caller, request_id: Json, tool: str | None = None, args: Json = None
    ) -> None:
        self._caller, self._id, self._key = caller, uuid.uuid4(), caller.key_of(request_id)
        self._wanted = dataclasses.replace(caller.wanted, tool=tool, args=args)
        self._hold_until = time.monotonic() + caller.upstream.hold
        self._step: asyncio.Future[Reply | None] | None = None
        # For progress notifications.
        self.doing = "Working."
        self.has_card = asyncio.Event()

    async def run(self) -> Reply:
        try:
            reply = await self._through_worker()
            while later := await self._after(reply):
                reply = later
        except BaseException as error:
            task = asyncio.create_task(self._leave())
            _leaving.add(task)
            task.add_done_callback(_leaving.discard)
            if isinstance(error, Error):
                logger.warning("A gateway request failed: %s", failures.summary(error))
                return Reply(Stage.SAID, _OUTAGE)
            raise
        # Before the answer, or the caller's next identical call could be taken for this one.
        with suppress(Error):
            await self._do(partial(requests.finish, self._id, is_final=reply.stage == Stage.FINAL))
        return reply

    async def _after(self, reply: Reply) -> Reply | None:
        """None if the caller is to get this reply."""
        left = self._hold_until - time.monotonic()
        if reply.stage == Stage.PENDING:
            self.doing = "Waiting for a person's decision."
            self.has_card.set()
            if not await waiting.for_decision(UUID(reply.review_id), left):
                return None
            self.doing = "Working."
        elif reply.stage == Stage.IN_FLIGHT and (left > 0 or not reply.is_about_twin):
            await asyncio.sleep(_LOOK_SECONDS)
        else:
            return None
        return await self._do(self._standing) or await self._through_worker()

    def _standing(self) -> Reply | None:
        known = requests.standing(self._id)
        try:
            # Its token or its server's entry may have changed while it waited.
            callers.identify(self._caller.request, self._caller.upstream.name)
        except Refusal as refusal:
            if known:
                # The call may have run for another request.
                return Reply(Stage.SAID, gateway.error(refusal.message))
            return gateway.not_run(refusal.message)
        return known

    async def _through_worker(self) -> Reply:
        with replies.expected(self._id) as has_news:
            reply = await self._do(self._queue)
            queued_at = time.monotonic()
            while reply is None:
                await has_news.wait()
                has_news.clear()
                reply = await self._do(partial(self._look, queued_at))
        return reply

    def _queue(self) -> Reply | None:
        is_unique = bool(self._caller.session)
        return requests.queue(self._id, self._key, self._wanted, is_unique=is_unique)

    def _look(self, queued_at: float) -> Reply | None:
        hold = self._caller.upstream.hold
        if reply := requests.take_reply(self._id, hold):
            return reply
        if not requests.is_there(self._id):
            # A crash of Postgres has emptied the table.
            return Reply(Stage.SAID, _OUTAGE)
        endings.give_up_if_lost(self._id)
        if not requests.is_served(self._wanted.service):
            endings.give_up_if_queued(self._id, requests.NO_WORKER)
        elif time.monotonic() - queued_at > _QUEUED_SECONDS:
            endings.give_up_if_queued(self._id, _NOT_TAKEN)
        return requests.take_reply(self._id, hold)

    async def _do(self, step: Callable[[], Reply | None]) -> Reply | None:
        self._step = asyncio.ensure_future(threads.run(step))
        return await asyncio.shield(self._step)

    async def _leave(self) -> None:
        # If this fails, the request's own time runs out.
        with suppress(Error):
            # A step goes on in its thread, and may yet queue the request.
            if self._step:
                await asyncio.gather(self._step, return_exceptions=True)
            await threads.run(partial(requests.leave, self._id))
