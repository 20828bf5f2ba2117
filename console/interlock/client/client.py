"""The client itself."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any, Literal, TypeVar, overload

from interlock.client import exchanges, functions, outcomes
from interlock.client.answers import Answer
from interlock.client.exchanges import Call
from interlock.client.guarding import Guard
from interlock.client.transport import Transport

Function = TypeVar("Function", bound=Callable[..., Any])
Status = Literal["succeeded", "failed", "unknown"]


class Client:
    """Speaks for one service. It may be shared by threads and event loops, and needs no closing.

    `url` and `token` default to INTERLOCK_URL and INTERLOCK_TOKEN. `thread` is for calls that
    name no other. A guarded call waits `timeout` seconds for its verdict, or for ever, and
    goes on trying for `max_outage` seconds while the console is down.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        thread: str = "default",
        timeout: float | None = None,
        max_outage: float = 60,
    ) -> None:
        if not ((timeout is None or timeout >= 0) and max_outage >= 0):
            raise ValueError("timeout and max_outage are seconds, and cannot be negative.")
        self.thread = thread
        self._transport = Transport(url, token)
        self._guard = Guard(self._transport, timeout, max_outage)

    @property
    def url(self) -> str:
        return self._transport.url

    @overload
    def guard(self, function: Function, /) -> Function: ...

    @overload
    def guard(
        self, /, *, name: str | None = None, ignore: Collection[str] = ()
    ) -> Callable[[Function], Function]: ...

    def guard(
        self, function: Any = None, /, *, name: str | None = None, ignore: Collection[str] = ()
    ) -> Any:
        """Decorates a function, sync or async, so that it runs only as Interlock allows.

        `name` is the tool's name in rules and on cards. The parameters in `ignore` are not sent.
        """

        def decorate(function: Any) -> Any:
            tool = name or getattr(function, "__name__", None)
            if not (callable(function) and tool):
                raise TypeError(f"guard takes a function with a name, or name=. Got {function!r}.")
            return functions.guarded(
                function, self._guard, tool=tool, thread=self.thread, ignore=ignore
            )

        return decorate if function is None else decorate(function)

    def ask(
        self,
        tool: str,
        args: dict[str, Any],
        *,
        call_id: str,
        thread: str | None = None,
        wait: float = 0,
        schema: dict[str, Any] | None = None,
        description: str = "",
        context: Any = None,
    ) -> Answer:
        """Asks once, and holds a pending call for up to `wait` seconds. It may be repeated."""
        call = Call(tool, args, thread or self.thread, call_id, schema, description, context)
        return self._transport.run(exchanges.ask(call, wait))

    async def aask(
        self,
        tool: str,
        args: dict[str, Any],
        *,
        call_id: str,
        thread: str | None = None,
        wait: float = 0,
        schema: dict[str, Any] | None = None,
        description: str = "",
        context: Any = None,
    ) -> Answer:
        call = Call(tool, args, thread or self.thread, call_id, schema, description, context)
        return await self._transport.arun(exchanges.ask(call, wait))

    def report(
        self, answer: Answer, status: Status, *, result: Any = None, error: str = ""
    ) -> None:
        """Says what became of the call that `answer` let proceed."""
        if status == "succeeded":
            outcome = outcomes.of_result(result)
        else:
            outcome = outcomes.of_words(status, error)
        self._guard.report(answer, outcome, self._guard.max_outage)

    async def areport(
        self, answer: Answer, status: Status, *, result: Any = None, error: str = ""
    ) -> None:
        """In a thread, so that cancelling the task does not lose the report."""
        await asyncio.shield(
            asyncio.to_thread(self.report, answer, status, result=result, error=error)
        )
