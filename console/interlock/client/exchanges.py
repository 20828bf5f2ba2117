"""Asking, waiting and reporting, with their retries."""

import logging
import math
import random
import time
from dataclasses import dataclass
from typing import Any

import httpx

from interlock.client import answers, errors
from interlock.client.answers import Answer
from interlock.client.transport import Exchange, Post, Reply
from interlock.protocol import values

logger = logging.getLogger("interlock.client")

# Proxies commonly close a request that is silent for 60 s.
_HOLD_SECONDS = 25
# A console that has not taken one connection is more likely a wrong address than a restart.
_FIRST_CONTACT_SECONDS = 3
_LONGEST_PAUSE = 2
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout)
_STOPS = {"refused": errors.Refused, "answered": errors.Answered}


@dataclass(frozen=True)
class Call:
    tool: str
    args: dict[str, Any]
    thread: str
    call_id: str
    schema: dict[str, Any] | None = None
    description: str = ""
    context: Any = None

    def post(self, wait: float) -> Post:
        claims = {"schema": self.schema, "description": self.description, "context": self.context}
        body = {"tool": self.tool, "args": self.args, "thread": self.thread}
        body |= {"call_id": self.call_id} | {name: c for name, c in claims.items() if c}
        return Post("calls", values.plain(body) | {"wait": wait})


def ask(call: Call, wait: float) -> Exchange[Answer]:
    """One request."""
    reply = yield call.post(wait)
    return _answer_in(reply)


def claim(call: Call, timeout: float | None, max_outage: float) -> Exchange[Answer]:
    """Asks until the verdict is `proceed` or `already_executed`. Any other ending raises.

    If a `proceed` was lost on its way, the next answer is `in_flight`, just as if another process
    had got it. Nobody can tell which it was, so that is waited out like any call in flight.
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    patience = min(max_outage, _FIRST_CONTACT_SECONDS)
    answer: Answer | None = None
    down_since: float | None = None
    misses = 0
    while True:
        # The first request is not held, so that it shows at once whether the console is there.
        wait = max(0, min(_HOLD_SECONDS, deadline - time.monotonic())) if answer else 0
        reply = yield call.post(wait)
        now = time.monotonic()
        if not isinstance(reply, _NOT_SENT):
            patience = max_outage
        if _is_busy(reply):
            down_since = None
            if now >= deadline:
                raise errors.StillPending(f"{call.tool} has not run. {_trouble(reply)}", answer)
        elif _is_down(reply):
            down_since = down_since or now
            if now >= min(deadline, down_since + patience):
                raise errors.Unreachable(f"{call.tool} has not run. {_trouble(reply)}", answer)
        else:
            earlier, answer, down_since = answer, _answer_in(reply), None
            if answer.verdict in ("proceed", "already_executed"):
                return answer
            if answer.verdict not in ("pending", "in_flight") or now >= deadline:
                raise _stop(call, answer)
            if answer.review_id and not (earlier and earlier.review_id == answer.review_id):
                logger.info("%s is waiting for a reviewer (%s).", call.tool, answer.review_id)
            if answer.verdict == "pending":
                misses = 0
        yield max(0, min(_pause(reply, misses), deadline - now))
        misses += 1


def report(answer: Answer, outcome: dict[str, Any], max_outage: float) -> Exchange[None]:
    """The console takes a repeated report, so it is safe to send until one is confirmed."""
    deadline = time.monotonic() + max_outage
    body = outcome if answer.try_number is None else outcome | {"try": answer.try_number}
    misses = 0
    while True:
        reply = yield Post(f"calls/{answer.id}/outcome", body)
        if isinstance(reply, httpx.Response) and reply.is_success:
            return
        left = deadline - time.monotonic()
        if not (_is_busy(reply) or _is_down(reply)):
            raise errors.BadRequest(_trouble(reply), answer)
        if left <= 0:
            raise errors.Unreachable(_trouble(reply), answer)
        yield min(_pause(reply, misses), left)
        misses += 1


def _answer_in(reply: Reply) -> Answer:
    if isinstance(reply, httpx.Response):
        if answer := answers.read(reply):
            return answer
        # A proxy may turn a large request away before the console sees it.
        if reply.is_client_error and (_detail(reply) or reply.status_code == 413):
            raise errors.BadRequest(_trouble(reply))
    raise errors.Unreachable(_trouble(reply))


def _stop(call: Call, answer: Answer) -> errors.ClientError:
    if answer.verdict == "pending":
        return errors.StillPending(f"{call.tool} has not run. It still awaits a reviewer.", answer)
    message = answer.message or f"{call.tool} was not run. Its verdict is {answer.verdict}."
    return _STOPS.get(answer.verdict, errors.Unsettled)(message, answer)


def _is_busy(reply: Reply) -> bool:
    return isinstance(reply, httpx.Response) and reply.status_code == 429


def _is_down(reply: Reply) -> bool:
    return not isinstance(reply, httpx.Response) or reply.is_server_error


def _pause(reply: Reply, misses: int) -> float:
    """With some chance in it, so that callers do not all return at once after a restart."""
    asked = reply.headers.get("retry-after", "") if isinstance(reply, httpx.Response) else ""
    if asked.isdecimal():
        return min(int(asked), _HOLD_SECONDS) + random.uniform(0, 0.5)
    return min(0.02 * 2.0 ** min(misses, 10), _LONGEST_PAUSE) * random.uniform(0.5, 1)


def _trouble(reply: Reply) -> str:
    if not isinstance(reply, httpx.Response):
        return f"Interlock cannot be reached at {reply.request.url}: {reply!r}."
    if detail := _detail(reply):
        return f"Interlock answered {reply.status_code}: {detail}"
    return f"{reply.request.url} answered {reply.status_code}, and not as Interlock does."


def _detail(reply: httpx.Response) -> str:
    try:
        return str(reply.json()["detail"])
    except (ValueError, LookupError, TypeError):
        return ""
