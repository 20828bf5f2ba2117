"""Answers that last as long as a leg: its result, or its events."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import StreamingHttpResponse

from interlock.agent_server import base, states
from interlock.agent_server.base import Call
from interlock.database import threads as database
from interlock.database.lanes import Lane
from interlock.governance.reviews import client_resumes
from interlock.models import Leg
from interlock.protocol.errors import Invalid, Refusal
from interlock.protocol.states import RunStatus
from interlock.protocol.values import Json
from interlock.runs import attachments, thread_states
from interlock.runs.lifecycle import cancel_run
from interlock.runs.threads import get_leg, is_open, open_at
from interlock.serving import control, hub, outflow


class _Then(Enum):
    WAIT = auto()
    LOOK_AGAIN = auto()
    END = auto()


# What to send now, and what to do once the client has taken that.
Look = Callable[[], tuple[bytes, _Then]]

# Proxies and the JavaScript SDK give up on a connection that is silent for much longer.
_HEARTBEAT_SECONDS = 5
# A stream that is behind catches up in turns. Each ends after this many bytes, or reads.
_TURN_BYTES, _TURN_READS = 256 * 1024, 20
_PIECE = 32 * 1024
# An event takes several times its size while it is read, so few streams read at once.
_STREAM_THREADS = ThreadPoolExecutor(2, "streams")
# If dropping a client would cancel its run, it may pause for as long as events are kept.
_PAUSE_BEFORE_CANCEL_SECONDS = 3600
_INTERRUPT = "__interrupt__"
# An event's id is its batch and its place in that. The closing events come after all batches.
_CLOSING = 2**62


def path_of(leg: Leg) -> str:
    """Clients take it as relative to the API's own address."""
    return f"/threads/{leg.run.thread_id}/runs/{leg.pk}"


def result(call: Call, leg: Leg, *, cancel_on_disconnect: bool) -> StreamingHttpResponse:
    def look() -> tuple[bytes, _Then]:
        if is_open(leg.pk):
            return b"", _Then.WAIT
        try:
            now = _again(call, leg)
        except Refusal as refusal:
            return base.encode({"__error__": _error("Refused", refusal.message)}), _Then.END
        if failure := _failure(now):
            return base.encode({"__error__": failure}), _Then.END
        return base.encode(_last_values(now, _asked(call, now))), _Then.END

    chunks = _follow(call, leg, look, b"\n", cancel_on_disconnect)
    return _streaming(chunks, "application/json", leg, "join")


def end_of(call: Call, leg: Leg) -> StreamingHttpResponse:
    def look() -> tuple[bytes, _Then]:
        return (b"", _Then.WAIT) if is_open(leg.pk) else (b"null", _Then.END)

    chunks = _follow(call, leg, look, b"\n", False, control.CANCELS)
    return _streaming(chunks, "application/json", leg, "join")


def events(
    call: Call, leg: Leg, modes: list[str], *, cancel_on_disconnect: bool
) -> StreamingHttpResponse:
    stream = _Stream(call, leg, modes)
    heartbeat = b": heartbeat\n\n"
    chunks = _follow(
        call, leg, stream.look, heartbeat, cancel_on_disconnect, threads=_STREAM_THREADS
    )
    asked = "&".join(f"stream_mode={mode}" for mode in modes if {*modes} < {*leg.stream_modes})
    return _streaming(chunks, "text/event-stream", leg, f"stream?{asked}".rstrip("?"))


class _Stream:
    def __init__(self, call: Call, leg: Leg, modes: list[str]) -> None:
        self.call, self.leg, self.modes = call, leg, modes
        given = call.request.headers.get("last-event-id", "")
        found = re.fullmatch(r"([0-9]{1,19})-([0-9]{1,9})", given)
        if found is None and given not in ("", "-", "-1"):
            raise Invalid.at({"Last-Event-ID": "This is not the id of one of this run's events."})
        self.seen = (min(int(found[1]), _CLOSING), int(found[2])) if found else (-1, 0)
        self.next_batch = self.seen[0]

    def look(self) -> tuple[bytes, _Then]:
        try:
            # Read first: a leg that has ended by now gets no more batches.
            leg = _again(self.call, self.leg)
        except Refusal as refusal:
            return _frame(self.seen, "error", _error("Refused", refusal.message)), _Then.END
        frames = self._frames(0, [("metadata", {"run_id": leg.pk, "attempt": 1})])
        seq, seen, then = self.next_batch, max(self.seen, (0, 0)), _Then.LOOK_AGAIN
        for _ in range(_TURN_READS):
            batches = thread_states.events_after(leg, seq)
            if not batches:
                then = _Then.END if leg.ended_at else _Then.WAIT
                break
            for number, batch in batches:
                frames += self._frames(number, batch)
                seq, seen = number + 1, max(seen, (number, len(batch) - 1))
            if sum(map(len, frames)) >= _TURN_BYTES:
                break
        if then is _Then.END:
            frames += self._frames(_CLOSING, self._closing(leg))
        # Only now, so that a look which fails half way skips nothing.
        self.next_batch, self.seen = seq, seen
        return b"".join(frames), then

    def _frames(self, batch: int, events: list[Any]) -> list[bytes]:
        return [
            _frame((batch, place), name, data)
            for place, (name, data) in enumerate(events)
            if (batch, place) > self.seen and self._wants(name)
        ]

    def _wants(self, name: str) -> bool:
        mode = re.split("[|/]", name)[0]
        if mode == "messages" and "/" not in name.partition("|")[0]:
            mode = "messages-tuple"
        return mode in (*self.modes, "metadata", "error", "end")

    def _closing(self, leg: Leg) -> list[tuple[str, Json]]:
        if failure := _failure(leg):
            return [("error", failure)]
        closing: list[tuple[str, Json]] = []
        if leg.ending == RunStatus.WAITING and {"values", "updates"} & set(self.modes):
            last = (_CLOSING, int("values" in self.modes))
            asked = _asked(self.call, leg) if self.seen < last else []
            closing = [("updates", {_INTERRUPT: asked}), ("values", _last_values(leg, asked))]
        elif "values" not in leg.stream_modes or not leg.batches.exists():
            closing = [("values", _last_values(leg, []))]
        return [*closing, ("end", None)]


def _frame(id: tuple[int, int], name: str, data: Json) -> bytes:
    # A namespace in the name is of the agent's making.
    head = f"id: {id[0]}-{id[1]}\nevent: {' '.join(name.splitlines())}\ndata: "
    return b"".join([head.encode(errors="replace"), base.encode(data), b"\n\n"])


def _again(call: Call, leg: Leg) -> Leg:
    """With the token checked again, so that nothing is sent after it has been revoked."""
    return get_leg(base.authenticate(call.request).person, leg.run.thread_id, leg.pk)


def _error(name: str, message: str) -> Json:
    return {"error": name, "message": message}


def _failure(leg: Leg) -> Json:
    if leg.ending == RunStatus.CANCELLED:
        return _error("RunCancelled", "The run was cancelled.")
    return _error("RunFailed", leg.run.error) if leg.ending == RunStatus.FAILED else None


def _asked(call: Call, leg: Leg) -> list[Json]:
    if leg.ending != RunStatus.WAITING:
        return []
    reviews = open_at(leg.run_id, leg.ended_at) if leg.ended_at else []
    client_resumes.note_shown(call.token, reviews)
    return states.interrupts(reviews)


def _last_values(leg: Leg, asked: list[Json]) -> Json:
    if leg.ending == RunStatus.SUCCEEDED:
        return attachments.output_of(leg.run)
    found = thread_states.values_at(leg.run.thread_id, leg.ended_at or leg.created_at)
    return {**(found if isinstance(found, dict) else {}), _INTERRUPT: asked} if asked else found


def _streaming(
    chunks: AsyncIterator[bytes], content_type: str, leg: Leg, again: str
) -> StreamingHttpResponse:
    headers = {
        "Content-Location": path_of(leg),
        "Location": f"{path_of(leg)}/{again}",
        "Cache-Control": "no-store",
        "X-Accel-Buffering": "no",
    }
    return StreamingHttpResponse(chunks, content_type=content_type, headers=headers)


async def _follow(
    call: Call,
    leg: Leg,
    look: Look,
    heartbeat: bytes,
    cancel_on_disconnect: bool,
    lane: Lane | None = None,
    threads: ThreadPoolExecutor = database.ORDINARY,
) -> AsyncIterator[bytes]:
    changed, run_id = asyncio.Event(), str(leg.run_id)

    def hear(hint: hub.Hint) -> None:
        if hint["type"] == "anything" or (hint["type"], hint.get("run_id")) == (
            "leg.changed",
            run_id,
        ):
            changed.set()

    scope: Any = getattr(call.request, "scope", {})
    if cancel_on_disconnect:
        outflow.allow_pause(scope, _PAUSE_BEFORE_CANCEL_SECONDS)
    hub.join(hear)
    then = _Then.WAIT
    try:
        while then is not _Then.END:
            changed.clear()
            chunk, then = b"", _Then.WAIT
            # The run outlives an outage of the database, so its follower does too.
            with suppress(OperationalError, InterfaceError):
                chunk, then = await database.run(look, lane=lane, threads=threads)
            chunk = chunk or heartbeat
            # In pieces, since Django holds on to the last thing that it was given.
            for start in range(0, len(chunk), _PIECE):
                yield chunk[start : start + _PIECE]
            del chunk
            if then is not _Then.END:
                await outflow.taken(scope)
            if then is _Then.WAIT:
                timer = asyncio.get_running_loop().call_later(_HEARTBEAT_SECONDS, changed.set)
                await changed.wait()
                timer.cancel()
    finally:
        hub.leave(hear)
        outflow.allow_pause(scope, None)
        if cancel_on_disconnect and then is not _Then.END:
            await asyncio.shield(database.run(lambda: _cancel(call, leg), lane=control.CANCELS))


def _cancel(call: Call, leg: Leg) -> None:
    # The request's own thread has long gone on to others.
    with suppress(Refusal), call.as_origin():
        if _again(call, leg).ended_at is None:
            cancel_run(person=call.person, run_id=leg.run_id, reason="Its client disconnected.")
