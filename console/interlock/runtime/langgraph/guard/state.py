"""The state that all calls of one pass share: who is in flight, who is held, and what is spent."""

import asyncio
import itertools
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NoReturn

from interlock.protocol import values
from interlock.protocol.endings import Failed
from interlock.protocol.prices import Used
from interlock.protocol.values import Json
from interlock.protocol.verdicts import Allowance, Halt, Held
from interlock.protocol.wire import Host, Overspent, Spend
from interlock.runtime.langgraph.guard.proposals import Proposals
from interlock.runtime.langgraph.guard.tasks import Numbers, Tasks
from interlock.runtime.langgraph.loading.declared import Declarations


class Halted(BaseException):
    """Nothing may start. Retry middleware swallows every `Exception`, so this is not one."""


class Meter:
    """One attempt's model calls and tokens, and the verdict that has stopped it, if any."""

    def __init__(self, host: Host, note: Callable[[int, Used], None] = lambda *_: None) -> None:
        """Each reply goes to `note`, which must store it before `host` is asked anything more."""
        self.host, self._note = host, note
        self._left: Allowance | None = None
        self.failure: Failed | None = None
        self._model_calls = self._tokens = 0
        self._lock = threading.Lock()

    def halt(self, halt: Halt) -> NoReturn:
        self.failure = self.failure or Failed(halt.reason, halt.owner)
        raise Halted(halt.reason)

    def start_model_call(self, model: str) -> None:
        with self._lock:
            calls = self._model_calls + 1
            answer = self.host.ask(Spend(model_calls=calls, model=model))
            if isinstance(answer, Halt):
                self.halt(answer)
            self._model_calls, self._left = calls, answer

    def count(self, used: Used) -> None:
        """Within the allowance no verdict is due, so the count can wait for its step's commit."""
        with self._lock:
            self._tokens += used.tokens
            self._note(self._tokens, used)
            self._left = self._left and _left_after(self._left, used)
            if self._left is None and (halt := self.host.ask(Overspent(used))):
                self.halt(halt)


def _left_after(left: Allowance, used: Used) -> Allowance | None:
    if used.tokens > left.tokens:
        return None
    if left.cost is None:
        return replace(left, tokens=left.tokens - used.tokens)
    cost = left.prices.cost(used)
    if cost is None or cost > left.cost:
        return None
    return replace(left, tokens=left.tokens - used.tokens, cost=left.cost - cost)


class Guard:
    """Guards one pass of a graph, from a start or resume to the next pause or end."""

    def __init__(
        self, meter: Meter, declarations: Declarations, answers: Mapping[str, Json]
    ) -> None:
        self.meter, self.host, self.declarations = meter, meter.host, declarations
        # By interrupt id: the answers that tools may have, and the questions that they asked.
        self.answers = answers
        self.asked: set[str] = set()
        self.pid = os.getpid()
        # The calls that wait for a person, each with the namespace of its task.
        self.held: dict[Held, str] = {}
        # The namespaces of subgraphs that keep no checkpoints.
        self.unresumable: list[str] = []
        self.tasks = Tasks()
        self.proposals = Proposals()
        # By call key: what numbers the subagents that the call starts.
        self.subagents: defaultdict[str, Numbers] = defaultdict(Numbers)
        # The tasks that were called by code which had already been told to pause.
        self._late: list[str] = []
        self._lock = threading.Lock()
        self._closed = False
        self._in_flight = 0
        self._abandoned: list[asyncio.Task[Any]] = []
        self._numbers: set[tuple[str, str]] = set()
        self._series: dict[tuple[str, str], list[str]] = {}
        self._counts: Counter[tuple[str, str]] = Counter()

    def is_unresumable(self, namespace: str) -> bool:
        return any(namespace.startswith(f"{graph}|") for graph in self.unresumable)

    def held_tasks(self) -> list[str]:
        """Those that wait for a person, and all that could catch their pause and fall back."""
        waiting = list(self.held.values())
        around = [each for task in waiting for each in self.tasks.around(task)]
        return [*waiting, *around, *self._late]

    def note_subtask(self, task: str, *, caller: str) -> None:
        if caller in self.held_tasks():
            self._late.append(task)

    def admit(self, *, inside_a_tool: bool) -> None:
        """A tool that is in flight may finish, so what it starts is admitted to the last."""
        if self.meter.failure or (self._closed and not inside_a_tool):
            raise Halted("The attempt is ending.")
        self.cancel_abandoned()

    def enter(self, *, inside_a_tool: bool) -> None:
        with self._lock:
            self.admit(inside_a_tool=inside_a_tool)
            self._in_flight += 1

    def leave(self) -> None:
        with self._lock:
            self._in_flight -= 1

    async def close(self) -> None:
        """Admits no new call and waits for those in flight, so that a pause loses no outcome."""
        with self._lock:
            self._closed = True
        while self._in_flight:
            await asyncio.sleep(0.005)

    def abandon(self, task: asyncio.Task[Any]) -> None:
        """The caller of an async tool was cancelled. If a sibling's error is ending the graph,
        the tool may finish. If the graph goes on, its code meant to stop the tool."""
        self._abandoned.append(task)

    def cancel_abandoned(self) -> None:
        tasks, self._abandoned = self._abandoned, []
        for task in tasks:
            task.get_loop().call_soon_threadsafe(task.cancel)

    def number(self, scope: str, *identity: Json) -> str:
        """Names a call that no model proposed, as the nth like it in its scope."""
        with self._lock:
            keys = (values.digest([*identity, count])[:32] for count in itertools.count())
            key = next(key for key in keys if (scope, key) not in self._numbers)
            self._numbers.add((scope, key))
            return key

    def place(self, scope: str, series: str, key: str) -> str:
        """The call's place in its series. A retry keeps the place of its first try."""
        with self._lock:
            keys = self._series.setdefault((scope, series), [])
            if key not in keys:
                keys.append(key)
            return f"{series}:{keys.index(key)}"

    def free_number(self, scope: str, key: str) -> None:
        """A retry of a call that did not succeed is the same call, under the same number."""
        self._numbers.discard((scope, key))

    def count(self, scope: str, name: str) -> int:
        """How often this has been counted before."""
        with self._lock:
            self._counts[scope, name] += 1
            return self._counts[scope, name] - 1
