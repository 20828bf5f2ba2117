"""One guarded call: asks for verdicts until the call has run, has a result, or must pause."""

import dataclasses
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from interlock.protocol import past_calls, verdicts, wire
from interlock.protocol.states import EffectKind, EffectStatus
from interlock.protocol.unkept_results import words_for
from interlock.protocol.values import Json
from interlock.runtime.langgraph.guard import (
    arguments,
    interrupt_answers,
    outcomes,
    results,
    reviewing,
    tripwire,
    unjournalled,
)
from interlock.runtime.langgraph.guard.proposals import Proposal
from interlock.runtime.langgraph.guard.state import Guard, Halted
from interlock.sdk import decorator
from interlock.sdk.declarations import (
    Declaration,
    DidNotHappen,
    EffectCall,
    Happened,
    OutcomeUnknown,
)

# The id of the guard's own interrupts. They are raised directly: `interrupt()` would use up an
# answer that is meant for the tool's own question.
HELD = "interlock-held"
# The `outer` of calls that are made inside a running call.
current_call: ContextVar["Call | None"] = ContextVar("interlock_call", default=None)

_POLL_SECONDS = 0.05
# Before the guard's own retry, so that a service that has just timed out can catch up.
_RETRY_SECONDS = 0.25


class GivenUp(OutcomeUnknown):
    """A person has already been asked, so the tool that lets this through has simply failed."""


@dataclass(frozen=True)
class RunBody:
    pass


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(kw_only=True, eq=False)
class Call:
    guard: Guard
    name: str
    args: Json
    digest: str
    declaration: Declaration
    config: RunnableConfig = field(default_factory=RunnableConfig)
    tool: BaseTool | None = None
    # What a tool is run with. A reviewer's edit replaces it.
    tool_input: Any = None
    edited: bool = False
    # A function's arguments for the rules. A tool's are worked out from its schema.
    facts: Json = None
    call_id: str | None = None
    proposal: Proposal | None = None
    # It has come in through a method that its tool's class overrides.
    has_own_entry: bool = False
    outer: "Call | None" = None
    # What tells it from other calls of this name, where `args` does not show all of that.
    identity: Json = None
    key: str = ""
    task: str = ""
    place: str = ""
    scope: str = ""
    first_subgraph: int = 0
    # It is made in a graph that keeps no checkpoints, and that would start afresh on a resume.
    unresumable: bool = False
    # False if it could not be found again after a pause.
    can_pause: bool = True

    entry: str = ""
    effect_id: str = ""
    result: Any = None
    done: bool = False
    succeeded: bool = False
    container: bool = False
    # In a retry: a subagent that the body had started goes on from its checkpoint.
    goes_on: bool = False
    # An exception that did not reach the guard, and that decides the outcome all the same.
    hidden_error: BaseException | None = None
    # The `@effect` marks of a tool's own body, which must not be journalled a second time.
    own_marks: list[Declaration] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        """Of the graph that its task belongs to."""
        return self.task.rpartition("|")[0]

    @property
    def _answers_a_model(self) -> bool:
        return self.call_id is not None or self.proposal is not None

    def steps(self) -> Iterator[RunBody | Sleep | verdicts.Reconcile]:
        """What the caller must do, blocking or awaiting as it likes, until there is a `result`."""
        retries = self._count_entry()
        if self._follows_a_caught_pause(retries):
            raise Halted("This code has caught the guard's pause, and may not go on.")
        while not self.done:
            self.entry = uuid.uuid4().hex
            request = self._request(retries)
            match verdict := self.guard.host.ask(request):
                case verdicts.Amend(args):
                    self._amend(args)
                case verdicts.Held(effect_id=""):
                    raise self._pause_for_review(verdict, request)
                case verdicts.Proceed(effect_id):
                    self.effect_id = effect_id
                    yield RunBody()
                    if not self.done and self.declaration.kind == EffectKind.IDEMPOTENT:
                        yield Sleep(_RETRY_SECONDS)
                case verdicts.Reconcile():
                    yield verdict
                case verdicts.Wait():
                    yield Sleep(_POLL_SECONDS)
                case _:
                    self.result = self._instead(verdict)
                    self.done = self.succeeded = True

    def screen(self, *, is_gated: bool) -> None:
        """Before the project's own middleware. A call that may not go on to it is then `done`."""
        request = self._request(0)
        match verdict := self.guard.host.ask(wire.Screen(request, is_gated)):
            case verdicts.Amend(args):
                self._amend(args)
            case verdicts.Held():
                raise self._pause_for_review(verdict, request)
            case verdicts.Tell() | verdicts.Halt():
                self.result, self.done = self._instead(verdict), True

    def _count_entry(self) -> int:
        """How often the agent's own code has tried this call before.

        A declared effect counts afresh when the code around it runs again, so that a failure which
        led that code to a fallback is replayed. Of a model's calls, none is another's fallback.
        """
        is_declared = self.tool is None or self.declaration.kind != EffectKind.UNDECLARED
        scope = self.scope if is_declared and not self.proposal else ""
        return self.guard.count(f"entries {scope}", self.key)

    def _amend(self, args: Json) -> None:
        self.tool_input = reviewing.edited_input(self.tool_input, self.args, args)
        self.args, self.edited = args, True
        self.digest = arguments.digest(self.name, self.tool, args)

    def _pause_for_review(self, held: verdicts.Held, request: wire.Begin) -> GraphInterrupt:
        question = reviewing.question(
            request,
            self.tool,
            editable=isinstance(self.tool_input, dict),
            answerable=self.call_id is not None,
        )
        return self._pause(dataclasses.replace(held, question=question))

    def _follows_a_caught_pause(self, retries: int) -> bool:
        """A fallback must not pay where the first payment may have gone through."""
        if self.outer and self.outer.task == self.task:
            return isinstance(self.outer.hidden_error, GraphInterrupt)
        # The other calls that the model proposed for this task are siblings, and may start.
        return self.task in self.guard.held_tasks() and bool(self.place or retries)

    def _request(self, retries: int) -> wire.Begin:
        return wire.Begin(
            entry=self.entry,
            call_key=self.key,
            namespace=self.namespace,
            tool=self.name,
            args=self.args,
            digest=self.digest,
            facts=self._facts(),
            can_pause=self.can_pause,
            kind=self.declaration.kind,
            timeout=self.declaration.timeout,
            can_reconcile=self.declaration.reconcile is not None,
            retries=retries,
            outer_id=self.outer.effect_id if self.outer else None,
            place=self.place,
            proposal=self.proposal.for_worker() if self.proposal else None,
            forged=self._forged(),
            checkpoint_id=self.guard.tasks.checkpoint_id,
        )

    def _forged(self) -> tuple[str, ...]:
        task = self.guard.tasks.get(self.task)
        if not (self.tool and self.proposal and task and task.is_own_code):
            return ()
        return tuple(arguments.forged(self.tool, self.proposal.first_args, self.tool_input))

    def _facts(self) -> Json:
        if self.facts is not None:
            return self.facts
        return arguments.facts(self.tool, self.args, self.tool_input)

    def _instead(self, verdict: verdicts.Verdict) -> Any:
        """The result of a call that does not run. Code gets exceptions where a model gets words."""
        match verdict:
            case verdicts.Duplicate(stored) if self.call_id is not None:
                return results.told(results.already_executed(stored), self.name, self.call_id)
            case verdicts.Replay(stored) | verdicts.Duplicate(stored) if words := words_for(stored):
                return self._too_large(words)
            case verdicts.Replay(stored) | verdicts.Duplicate(stored) if results.is_kept(stored):
                return results.replayed(stored, self.name, self.call_id)
            case verdicts.Tell() if self.call_id is not None:
                return results.told(verdict, self.name, self.call_id)
            case verdicts.Tell():
                return self._refuse(verdict)
            case verdicts.TimedOut(error):
                raise TimeoutError(error)
            case verdicts.Held():
                raise self._pause(verdict)
        lost = verdicts.Halt(f"{self.name} has run, and its result could not be stored.")
        return self.guard.meter.halt(verdict if isinstance(verdict, verdicts.Halt) else lost)

    def _too_large(self, words: str) -> Any:
        if self.call_id is not None:
            return results.told(verdicts.Tell(words, is_error=False), self.name, self.call_id)
        if self.proposal:
            return words
        return self.guard.meter.halt(verdicts.Halt(f"{self.name}: {words}"))

    def _refuse(self, tell: verdicts.Tell) -> str:
        """Code that carries out a model's call, and has let this error through once, gets its text
        to pass on as the result."""
        error = GivenUp(tell.text) if tell.unknown else ToolException(tell.text)
        if self.proposal and (task := self.guard.tasks.get(self.task)):
            if task.takes_refusals_as_results:
                return tell.text
            task.refusals.append(error)
        raise error

    def _pause(self, held: verdicts.Held) -> GraphInterrupt:
        self._stop_if_a_resume_could_repeat()
        self.guard.held[held] = self.task
        pause = GraphInterrupt([Interrupt(f"{self.name} waits for a person.", HELD)])
        outer = self.outer
        if outer and self.unresumable:
            # Entered again, its subagent would repeat everything. So it is in doubt as a whole.
            outer.hidden_error = OutcomeUnknown(f"The outcome of its {self.name} call is unknown.")
            outer = outer.outer
        while outer:
            outer.hidden_error, outer = pause, outer.outer
        return pause

    def _stop_if_a_resume_could_repeat(self) -> None:
        """Its task would start from the top, and carry out the calls beside this one again. Those
        that were made in a subgraph or in another tool are replayed."""
        task = self.guard.tasks.get(self.task)
        if not (task and task.is_own_code):
            return
        around, outer = {""}, self.outer
        while outer:
            around, outer = around | {outer.key}, outer.outer
        beside = [
            each
            for each in unjournalled.calls_of(self.guard, task)
            if each.namespace == self.namespace and each.outer_key in around
        ]
        # A task's only call is taken to be the one that pauses.
        if len(beside) > 1:
            unjournalled.stop_before_repeating(self.guard, beside)

    @contextmanager
    def journalled(self) -> Iterator[RunnableConfig]:
        """Around the body. An error that puts the outcome in doubt goes no further than here."""
        guard, self.hidden_error = self.guard, None
        self._enter()
        try:
            with (
                setting(current_call, self),
                setting(decorator.current_key, self.effect_id),
                interrupt_answers.own_answers(
                    self.config, self.key, guard.answers, guard.asked
                ) as config,
            ):
                yield config
        except BaseException as error:
            self._finish(outcomes.of_error(self.hidden_error or error, self.declaration, error))
            if not isinstance(error, Exception):
                raise
            if self.done and not isinstance(self.hidden_error, GraphInterrupt):
                raise
        else:
            if self.hidden_error:
                self._finish(outcomes.of_error(self.hidden_error, self.declaration))
            else:
                self.result = self.with_edit_notice(self.result)
                outcome = outcomes.of_result(self.result, self.tool, self.call_id)
                self._finish(outcome)
                # Code that no model waits for may go on to make its result smaller.
                if (words := words_for(outcome.result)) and self._answers_a_model:
                    self.result = self.with_edit_notice(self._too_large(words))
        # A call that this one made is held. Whatever the tool made of that, it has paused too.
        if isinstance(self.hidden_error, GraphInterrupt):
            raise self.hidden_error

    def _enter(self) -> None:
        tasks, is_retry = self.guard.tasks, self.guard.count("bodies", self.key) > 0
        self.goes_on = is_retry and tasks.must_go_on(self.task)
        if is_retry:
            task = None if self.first_subgraph else tasks.get(self.task)
            numbers = task.subgraphs if task else self.guard.subagents[self.key]
            numbers.try_again(go_on=self.goes_on)
        if self.proposal:
            tripwire.remove(self.proposal.id)

    @contextmanager
    def handed_on(self) -> Iterator[None]:
        """Around the entry point to which the tool's override passes this call. An override that
        catches a lost answer may neither try again nor hide it."""
        if self.hidden_error and outcomes.is_unknown(self.hidden_error, self.declaration):
            raise self.hidden_error
        self.hidden_error = None
        try:
            yield
        except Exception as error:
            if outcomes.is_unknown(error, self.declaration):
                self.hidden_error = error
            raise

    def with_edit_notice(self, result: Any) -> Any:
        return reviewing.with_notice(result, self.args, self.call_id) if self.edited else result

    def _finish(self, outcome: outcomes.Outcome) -> None:
        self.succeeded = outcome.status == EffectStatus.SUCCEEDED
        leaves_no_trace = self.container or self.declaration.kind == EffectKind.READ_ONLY
        if outcome.status != EffectStatus.FAILED and not leaves_no_trace:
            self.guard.tasks.note_effect(self.task)
        recorded = self.guard.host.ask(outcome.as_finish(self.effect_id))
        self.done = recorded != EffectStatus.UNKNOWN or outcome.reaches_the_agent

    def about(self, past: past_calls.Past) -> EffectCall:
        args = arguments.as_received(self.tool, past.args)
        return EffectCall(name=past.tool, args=args, idempotency_key=past.effect_id)

    @contextmanager
    def reconciling(self, past: past_calls.Past) -> Iterator[None]:
        """Around the `reconcile` function, whose finding goes in `result`."""
        try:
            with setting(decorator.current_key, past.effect_id):
                yield
        except Exception as error:
            self.result = error
        match self.result:
            case Happened(result):
                finding = wire.Reconciled(past, EffectStatus.SUCCEEDED, results.dump(result))
            case DidNotHappen():
                finding = wire.Reconciled(past, EffectStatus.FAILED)
            case other:
                said = results.describe(other) if isinstance(other, Exception) else repr(other)
                problem = f"Its reconcile function could not tell: {said}"
                finding = wire.Reconciled(past, EffectStatus.UNKNOWN, error=problem)
        self.guard.host.ask(finding)

    def runs_a_subagent(self) -> None:
        if self.declaration.kind == EffectKind.UNDECLARED and not self.container:
            self.container = True
            self.guard.host.ask(wire.RunsSubagent(self.effect_id))


def admit_subgraph(guard: Guard, task: str) -> None:
    """Code that has caught the guard's pause must not leave its fallback to a subgraph either."""
    call = current_call.get()
    if call and call.task == task:
        caught = isinstance(call.hidden_error, GraphInterrupt)
    else:
        caught = task in guard.held_tasks()
    if caught:
        raise Halted("This code has caught the guard's pause, and may not go on.")


@contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
