"""Carries out the gateway's requests, on an event loop in a thread of its own."""

import asyncio
import dataclasses
import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import UUID

from interlock.conf import variables
from interlock.conf.environment import Environment
from interlock.governance.gateway import admitting, endings, requests
from interlock.protocol import durations, gateway, unkept_results, values
from interlock.protocol.errors import Refusal
from interlock.protocol.gateway import Reply, Stage, Wanted
from interlock.protocol.outside import Answer, Outcome
from interlock.protocol.states import EffectKind, EffectStatus
from interlock.protocol.upstreams import Upstream
from interlock.protocol.values import MEGABYTE, Json
from interlock.runtime.worker.database import LARGE, STEPS, STOPS
from interlock.runtime.worker.upstreams.commands import Site
from interlock.runtime.worker.upstreams.link_pool import LinkPool
from interlock.runtime.worker.upstreams.links import Link, Lost, TurnedDown, Unreachable

logger = logging.getLogger(__name__)

# A result over the limit must still be read, to learn that the call has succeeded.
_READ_BEYOND_LIMIT = 4
_LONGEST_ERROR = 8000
# For telling a server that its call is cancelled. One that does not listen must not delay the kill.
_NOTICE_SECONDS = 0.2


@dataclasses.dataclass
class _Job:
    id: UUID
    wanted: Wanted
    # Gets the reason, if its call is to be stopped.
    stopped: asyncio.Future[str]


class Calls:
    """Its public methods are for other threads."""

    def __init__(self, folder: Path, environment: Environment, grace_seconds: float) -> None:
        self._site = Site(
            folder=folder,
            environment=environment,
            grace_seconds=grace_seconds,
            most_bytes=_READ_BEYOND_LIMIT * variables.max_result_mb() * MEGABYTE,
        )
        self._loop = asyncio.new_event_loop()
        # Apart from the others, which may all be waiting for a lane.
        self._stop_threads = ThreadPoolExecutor(STOPS.width, "gateway-stops")
        self._pools: dict[str, LinkPool] = {}
        self._jobs: dict[asyncio.Task[None], _Job] = {}
        threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True).start()

    def held(self) -> list[UUID]:
        return [job.id for job in self._jobs.copy().values()]

    def begin(self, request_id: UUID, wanted: Wanted) -> None:
        """`held` has the request when this returns."""

        async def begin() -> None:
            job = _Job(request_id, wanted, self._loop.create_future())
            task = asyncio.create_task(self._serve(job))
            self._jobs[task] = job
            task.add_done_callback(self._jobs.pop)

        asyncio.run_coroutine_threadsafe(begin(), self._loop).result()

    def stop(self, request_id: UUID, reason: str) -> None:
        def stop() -> None:
            for job in self._jobs.values():
                if job.id == request_id and not job.stopped.done():
                    job.stopped.set_result(reason)

        self._loop.call_soon_threadsafe(stop)

    def keep_ready(self, upstreams: list[Upstream]) -> None:
        """Connects to those that are new, and lets go of connections that are no longer needed."""

        def keep_ready() -> None:
            wanted = [self._pool_of(upstream) for upstream in upstreams]
            for key, pool in list(self._pools.items()):
                if not pool.trim(is_wanted=pool in wanted) and pool not in wanted:
                    del self._pools[key]

        self._loop.call_soon_threadsafe(keep_ready)

    def _pool_of(self, upstream: Upstream) -> LinkPool:
        key = values.digest([upstream.name, upstream.address])
        if key not in self._pools:
            self._pools[key] = LinkPool(upstream, self._site)
            self._pools[key].warm_up()
        return self._pools[key]

    async def _serve(self, job: _Job) -> None:
        try:
            if reply := await self._with_a_link(job):
                await asyncio.to_thread(STEPS.run, endings.reply, job.id, reply)
        except Exception:
            # Its lease runs out, and it then counts as lost.
            logger.exception("A request for the MCP server %s failed", job.wanted.server)

    async def _with_a_link(self, job: _Job) -> Reply | None:
        """None if the request has had its reply."""
        wanted = job.wanted
        try:
            upstream = await asyncio.to_thread(
                STEPS.run, requests.upstream_for, wanted.service, wanted.server
            )
            pool = self._pool_of(upstream)
            link, tools = await pool.take()
        except Refusal as refusal:
            return Reply(Stage.UNAVAILABLE, refusal.message)
        except Unreachable as why:
            return Reply(Stage.UNAVAILABLE, f"The server {wanted.server} is not available: {why}.")
        try:
            if wanted.tool is None:
                return Reply(Stage.SAID, {"tools": list(tools.values())})
            if wanted.tool not in tools:
                missing = f"The server {wanted.server} has no tool {wanted.tool[:100]!r}."
                return Reply(Stage.NO_SUCH_TOOL, missing)
            governed = await _govern(job, upstream, link, tools[wanted.tool])
        finally:
            # Before the caller has its result, so that its next call meets the same process.
            pool.give_back(link)
        if governed:
            await self._report(job, *governed)
        return None

    async def _report(self, job: _Job, answer: Answer, outcome: Outcome) -> None:
        outcome, size = _within_limit(dataclasses.replace(outcome, tries=answer.tries))
        lane = LARGE if size > MEGABYTE else STOPS if job.stopped.done() else STEPS
        await self._loop.run_in_executor(
            self._stop_threads if lane is STOPS else None,
            lambda: lane.run(endings.report, job.id, job.wanted.service, answer.id, outcome),
        )


async def _govern(
    job: _Job, upstream: Upstream, link: Link, tool: Json
) -> tuple[Answer, Outcome] | None:
    """None if the guard has replied in the tool's place."""
    asked_at = 0.0

    def admit() -> Answer | None:
        nonlocal asked_at
        asked_at = time.monotonic()
        return admitting.admit(job.id, job.wanted, upstream, tool)

    if (answer := await asyncio.to_thread(STEPS.run, admit)) is None:
        return None
    if job.stopped.done():
        return answer, _unsent(job.stopped.result())
    if time.monotonic() - asked_at > requests.HELD_FOR.total_seconds():
        # It may have been given up as lost, and been made by another worker since.
        return answer, _unsent("The worker was held up for too long.")
    return answer, await _call(job, link, answer)


async def _call(job: _Job, link: Link, answer: Answer) -> Outcome:
    server, tool, args, timeout = job.wanted.server, job.wanted.tool, answer.args, answer.timeout
    assert tool is not None
    assert args is not None
    assert timeout is not None
    call = asyncio.create_task(link.call(tool, args, str(answer.idempotency_key)))
    either: list[asyncio.Future[Json]] = [call, job.stopped]
    await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    if not call.done():
        why = f"It passed its timeout of {durations.words(timeout)}."
        why = job.stopped.result() if job.stopped.done() else why
        call.cancel()
        await asyncio.wait([call], timeout=_NOTICE_SECONDS)
        return await _unknown(link, why)
    try:
        return _outcome(job, answer, call.result())
    except TurnedDown as why:
        return _unsent(f"The server {server} did not take the call: {why}.")
    except Lost as why:
        return await _unknown(link, f"The server {server} gave no result: {why}.")


async def _unknown(link: Link, why: str) -> Outcome:
    return Outcome(status=EffectStatus.UNKNOWN, error=why, is_stopped=await link.close())


def _unsent(why: str) -> Outcome:
    return Outcome(status=EffectStatus.FAILED, error=f"{why[:_LONGEST_ERROR]} {gateway.NOT_RUN}")


def _outcome(job: _Job, answer: Answer, result: Json) -> Outcome:
    if note := _about_edit(job.wanted.args, answer.args or {}):
        result["content"].append(gateway.text_block(note))
    if not result["isError"]:
        return Outcome(status=EffectStatus.SUCCEEDED, result=result)
    said = "\n".join(block["text"] for block in result["content"] if block["type"] == "text")
    error = said[:_LONGEST_ERROR] or "The tool reported an error."
    if answer.kind != EffectKind.IRREVERSIBLE:
        return Outcome(status=EffectStatus.FAILED, result=result, error=error)
    # A server makes an error result of any exception, even a timeout after a charge.
    return Outcome(status=EffectStatus.UNKNOWN, result=result, error=error, is_stopped=True)


def _about_edit(asked: dict[str, Json], ran: dict[str, Json]) -> str:
    """It names only what has changed, since the rest may be masked."""
    changes = [
        f"{name} to {json.dumps(ran[name], ensure_ascii=False)}"
        if name in ran
        else f"{name} left out"
        for name in asked | ran
        if (name in asked) != (name in ran)
        or values.canonical(asked[name]) != values.canonical(ran[name])
    ]
    if not changes:
        return ""
    return f"A reviewer changed the arguments before this call ran: {', '.join(changes)}."


def _within_limit(outcome: Outcome) -> tuple[Outcome, int]:
    """With the size of the result that is left."""
    size, limit_mb = len(json.dumps(outcome.result)), variables.max_result_mb()
    if size <= limit_mb * MEGABYTE:
        return outcome, size
    words = unkept_results.words_for(unkept_results.too_large(size, limit_mb))
    return dataclasses.replace(outcome, result=words), 0
