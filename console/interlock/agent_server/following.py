"""Answers that last as long as a leg: its result, or its events."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import StreamingHttpResponse

from interlock.agent_server import base, states
from interlock.agent_server.base import Call
from interlock.database import threads as database
from interlock.governance.reviews import client_resumes
from interlock.models import Leg
from interlock.protocol.errors import Invalid, Refusal
from interlock.protocol.states import RunStatus
from interlock.protocol.values import Json
from interlock.runs import attachments, thread_states
from interlock.runs.lifecycle import cancel_run
from interlock.runs.threads import get_leg, is_open, open_at
from interlock.serving import hub

# What to send now, and whether that was the last of it.
Look = Callable[[], tuple[bytes, bool]]

# Proxies and the JavaScript SDK give up on a connection that is silent for much longer.
_HEARTBEAT_SECONDS = 5
_INTERRUPT = "__interrupt__"
# An event's id is its batch and its place in that. The closing events come after all batches.
_CLOSING = 2**62


def path_of(leg: Leg) -> str:
    """Clients take it as relative to the API's own address."""
    return f"/threads/{leg.run.thread_id}/runs/{leg.pk}"


def result(call: Call, leg: Leg, *, cancel_on_disconnect: bool) -> StreamingHttpResponse:
    def look() -> tuple[bytes, bool]:
        if is_open(leg.pk):
            return b"", False
        try:
            now = _again(call, leg)
        except Refusal as refusal:
            return base.encode({"__error__": _error("Refused", refusal.message)}), True
        if failure := _failure(now):
            return base.encode({"__error__": failure}), True
        return base.encode(_last_values(now, _asked(call, now))), True

    chunks = _follow(call, leg, look, b"\n", cancel_on_disconnect)
    return _streaming(chunks, "application/json", leg, "join")


def end_of(call: Call, leg: Leg) -> StreamingHttpResponse:
    def look() -> tuple[bytes, bool]:
        return (b"", False) if is_open(leg.pk) else (b"null", True)

    return _streaming(_follow(call, leg, look, b"\n", False), "application/json", leg, "join")


def events(
    call: Call, leg: Leg, modes: list[str], *, cancel_on_disconnect: bool
) -> StreamingHttpResponse:
    stream = _Stream(call, leg, modes)
    chunks = _follow(call, leg, stream.look, b": heartbeat\n\n", cancel_on_disconnect)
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

    def look(self) -> tuple[bytes, bool]:
        try:
            # Read first: a leg that has ended by now gets no more batches.
            leg = _again(self.call, self.leg)
        except Refusal as refusal:
            return _frame(self.seen, "error", _error("Refused", refusal.message)), True
        found: list[Any] = [((0, 0), "metadata", {"run_id": leg.pk, "attempt": 1})]
        seq = self.seen[0]
        while batches := thread_states.events_after(leg, seq):
            found += [((n, i), *event) for n, batch in batches for i, event in enumerate(batch)]
            seq = batches[-1][0] + 1
        if leg.ended_at:
            found += [((_CLOSING, i), *event) for i, event in enumerate(self._closing(leg))]
        frames = [
            _frame(*event) for event in found if event[0] > self.seen and self._wants(event[1])
        ]
        self.seen = max(self.seen, found[-1][0])
        return b"".join(frames), leg.ended_at is not None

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
    return head.encode(errors="replace") + base.encode(data) + b"\n\n"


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
    call: Call, leg: Leg, look: Look, heartbeat: bytes, cancel_on_disconnect: bool
) -> AsyncIterator[bytes]:
    changed, run_id = asyncio.Event(), str(leg.run_id)

    def hear(hint: hub.Hint) -> None:
        if hint["type"] == "anything" or (hint["type"], hint.get("run_id")) == (
            "leg.changed",
            run_id,
        ):
            changed.set()

    hub.join(hear)
    done = False
    try:
        while not done:
            changed.clear()
            chunk = b""
            # The run outlives an outage of the database, so its follower does too.
            with suppress(OperationalError, InterfaceError):
                chunk, done = await database.run(look)
            yield chunk or heartbeat
            if not done:
                timer = asyncio.get_running_loop().call_later(_HEARTBEAT_SECONDS, changed.set)
                await changed.wait()
                timer.cancel()
    finally:
        hub.leave(hear)
        if cancel_on_disconnect and not done:
            await asyncio.shield(database.run(lambda: _cancel(call, leg)))


def _cancel(call: Call, leg: Leg) -> None:
    # The request's own thread has long gone on to others.
    with suppress(Refusal), call.as_origin():
        if _again(call, leg).ended_at is None:
            cancel_run(person=call.person, run_id=leg.run_id, reason="Its client disconnected.")
