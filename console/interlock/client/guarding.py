"""One guarded call from end to end: claim it, run it, report it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from interlock.client import errors, exchanges, outcomes
from interlock.client.answers import Answer
from interlock.client.exchanges import Call, logger
from interlock.client.transport import Transport
from interlock.sdk.decorator import current_key

# Takes the approved arguments, and returns what runs the tool with them. If it raises, the tool
# has not started.
Prepare: TypeAlias = Callable[[dict[str, Any]], Callable[[], Any]]
AsyncPrepare: TypeAlias = Callable[[dict[str, Any]], Awaitable[Callable[[], Awaitable[Any]]]]
# Makes the caller's result from an `already_executed` answer.
Stored: TypeAlias = Callable[[Answer], Any]


@dataclass(frozen=True)
class Guard:
    transport: Transport
    timeout: float | None
    max_outage: float

    def run(self, call: Call, prepare: Prepare, stored: Stored) -> Any:
        answer = self.transport.run(exchanges.claim(call, self.timeout, self.max_outage))
        if answer.verdict != "proceed":
            return stored(answer)
        try:
            tool = prepare(answer.args)
        except Exception as error:
            refusal = _unusable(call, answer, error)
            self._report(answer, outcomes.of_words("failed", str(refusal)))
            raise refusal from error
        try:
            with _keyed(answer):
                result = tool()
        except Exception as error:
            self._report(answer, outcomes.of_error(error))
            raise
        except BaseException as error:
            # Whoever interrupts the program does not want to wait out an outage.
            self._report(answer, outcomes.of_error(error), is_hurried=True)
            raise
        self._report(answer, outcomes.of_result(result))
        return result

    async def arun(
        self,
        call: Call,
        prepare: AsyncPrepare,
        stored: Stored,
        kept: Callable[[Any], Any] = lambda result: result,
    ) -> Any:
        """`kept` picks the part of the result that is reported."""
        answer = await self.transport.arun(exchanges.claim(call, self.timeout, self.max_outage))
        if answer.verdict != "proceed":
            return stored(answer)
        try:
            tool = await prepare(answer.args)
        except Exception as error:
            refusal = _unusable(call, answer, error)
            await self._areport(answer, outcomes.of_words("failed", str(refusal)))
            raise refusal from error
        try:
            with _keyed(answer):
                result = await tool()
        except Exception as error:
            await self._areport(answer, outcomes.of_error(error))
            raise
        except BaseException as error:
            # A cancelled task must not wait.
            self._start_report(answer, outcomes.of_error(error), is_hurried=True)
            raise
        await self._areport(answer, outcomes.of_result(kept(result)))
        return result

    def _report(self, answer: Answer, outcome: dict[str, Any], is_hurried: bool = False) -> None:
        """Never raises, since the caller needs the tool's result whether or not this arrives."""
        try:
            self.report(answer, outcome, 0 if is_hurried else self.max_outage)
        except Exception as error:
            logger.warning("The outcome of call %s was not reported. %s", answer.id, error)

    def report(self, answer: Answer, outcome: dict[str, Any], max_outage: float) -> None:
        try:
            self.transport.run(exchanges.report(answer, outcome, max_outage))
        except errors.BadRequest:
            if outcome["status"] != "succeeded" or outcome == outcomes.WITHOUT_RESULT:
                raise
            # A proxy may have a smaller limit than the console's.
            self.transport.run(exchanges.report(answer, outcomes.WITHOUT_RESULT, max_outage))

    async def _areport(self, answer: Answer, outcome: dict[str, Any]) -> None:
        await asyncio.shield(asyncio.wrap_future(self._start_report(answer, outcome)))

    def _start_report(
        self, answer: Answer, outcome: dict[str, Any], is_hurried: bool = False
    ) -> Future[None]:
        """In a thread of its own, so that it outlives a cancelled task and its event loop."""
        thread = ThreadPoolExecutor(1, "interlock-report")
        reported = thread.submit(self._report, answer, outcome, is_hurried)
        thread.shutdown(wait=False)
        return reported


def _unusable(call: Call, answer: Answer, error: Exception) -> errors.Refused:
    message = f"{call.tool} was not run, because it cannot take the approved arguments: {error}"
    return errors.Refused(message, answer)


@contextmanager
def _keyed(answer: Answer) -> Iterator[None]:
    token = current_key.set(answer.idempotency_key)
    try:
        yield
    finally:
        current_key.reset(token)
