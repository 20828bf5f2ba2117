"""The executor's half of the guard: names each call, asks for a verdict, reports the outcome."""

import asyncio
import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, ParentCommand

from interlock.graphs import binding, results
from interlock.protocol import values
from interlock.protocol.states import EffectStatus
from interlock.protocol.values import Json
from interlock.protocol.wire import Begin, Finish, Halt, Host, Proceed, Replay, Tell, Wait

current_call: ContextVar["Call | None"] = ContextVar("interlock_call", default=None)


class Halted(BaseException):
    """Nothing may start. Retry middleware swallows every `Exception`, so this is not one."""


class Guard:
    """Guards one pass of a graph, from a start or resume to the next pause or end."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.pid = os.getpid()
        self.halted = ""
        self._lock = threading.Lock()
        self._closed = False
        self._in_flight = 0
        self._numbered: set[str] = set()

    def call(self, tool: str, args: Json, call_id: str | None, config: RunnableConfig) -> "Call":
        task = binding.task_namespace(config)
        outer = current_call.get()
        within = outer.key if outer and outer.task == task else ""
        key = binding.key_of_running_call(config, call_id) if call_id and not within else None
        if key is None:
            key = self._number(task, within, tool, args)
        return Call(self, key, task, binding.graph_namespace(config), tool, args, call_id)

    def _number(self, *place: Json) -> str:
        """Names a call that no model proposed, as the nth such call of its task."""
        with self._lock:
            count = 0
            while (key := values.digest([*place, count])[:32]) in self._numbered:
                count += 1
            self._numbered.add(key)
            return key

    def enter(self) -> None:
        with self._lock:
            if self._closed or self.halted:
                raise Halted(self.halted or "The attempt is ending.")
            self._in_flight += 1

    def leave(self, key_to_reuse: str = "") -> None:
        with self._lock:
            self._in_flight -= 1
            self._numbered.discard(key_to_reuse)

    async def close(self) -> None:
        """Admits no new call and waits for those in flight, so that a pause loses no outcome."""
        with self._lock:
            self._closed = True
        while self._in_flight:
            await asyncio.sleep(0.005)


@dataclass
class Call:
    guard: Guard
    key: str
    task: str
    namespace: str
    tool: str
    args: Json
    call_id: str | None
    entry: str = field(default_factory=lambda: uuid.uuid4().hex)
    effect_id: str = ""
    result: Any = None
    handled: BaseException | None = None

    @property
    def may_run(self) -> bool:
        return bool(self.effect_id)

    def ask(self) -> bool:
        """False means "ask again". Otherwise the call may run, or it has its result."""
        self.guard.enter()
        try:
            verdict = self.guard.host.ask(
                Begin(
                    entry=self.entry,
                    call_key=self.key,
                    namespace=self.namespace,
                    tool=self.tool,
                    args=self.args,
                )
            )
            match verdict:
                case Proceed(effect_id):
                    self.effect_id = effect_id
                case Replay(stored) if results.is_kept(stored):
                    self.result = results.load(stored)
                    if isinstance(self.result, results.Raised):
                        raise ParentCommand(self.result.command)
                case Replay():
                    self._halt(f"{self.tool} has already run, and its result could not be stored.")
                case Tell() if self.call_id is None:
                    self.result = verdict.text
                case Tell():
                    self.result = results.told(verdict, self.tool, self.call_id or "")
                case Halt(reason):
                    self._halt(reason)
            return not isinstance(verdict, Wait)
        finally:
            if not self.may_run:
                self.guard.leave()

    def _halt(self, reason: str) -> None:
        self.guard.halted = reason
        raise Halted(reason)

    @contextmanager
    def journalled(self) -> Iterator[None]:
        token = current_call.set(self)
        try:
            yield
        except BaseException as error:
            self._finish(*_outcome(error))
            raise
        else:
            if self.handled:
                self._finish(*_outcome(self.handled))
            elif isinstance(self.result, ToolMessage) and self.result.status == "error":
                self._finish(EffectStatus.FAILED, self.result.text)
            else:
                self._finish(EffectStatus.SUCCEEDED, self.result)
        finally:
            current_call.reset(token)

    def _finish(self, status: EffectStatus, outcome: Any) -> None:
        succeeded = status == EffectStatus.SUCCEEDED
        try:
            self.guard.host.ask(
                Finish(
                    effect_id=self.effect_id,
                    status=status,
                    result=results.dump(outcome) if succeeded else None,
                    error="" if succeeded else str(outcome),
                )
            )
        finally:
            # A retry of a call that did not succeed is the same call, under the same number.
            self.guard.leave("" if succeeded else self.key)


def _outcome(error: BaseException) -> tuple[EffectStatus, Any]:
    if isinstance(error, ParentCommand):
        return EffectStatus.SUCCEEDED, results.Raised(error.args[0])
    if isinstance(error, GraphBubbleUp | Halted):
        return EffectStatus.STARTED, ""
    if isinstance(error, Exception):
        return EffectStatus.FAILED, results.describe(error)
    return EffectStatus.UNKNOWN, f"The tool was cut short by {type(error).__name__}."
