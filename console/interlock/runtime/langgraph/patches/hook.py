"""Puts the guard in front of every tool, effect and model, in the executor and nowhere else.

LangGraph cannot add middleware to a compiled graph, and a callback cannot return a result, so the
libraries' own methods are wrapped.
"""

import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.pregel._loop import PregelLoop

from interlock.runtime.langgraph.guard import (
    arguments,
    binding,
    call_keys,
    handover,
    retries,
    running,
    shells,
    steps,
    tokens,
    tripwire,
)
from interlock.runtime.langgraph.guard.calls import Call, admit_subgraph, current_call
from interlock.runtime.langgraph.guard.state import Guard, Halted
from interlock.runtime.langgraph.patches import (
    approval_gate,
    model_streams,
    tool_entry_points,
    tool_nodes,
)
from interlock.sdk import decorator
from interlock.sdk.decorator import Invocation

# Not a context variable: a thread that a tool starts would not inherit one.
_guard: Guard | None = None


@contextmanager
def guarding(guard: Guard) -> Iterator[None]:
    global _guard
    _install()
    _guard = guard
    try:
        yield
    finally:
        _guard = None
        tripwire.remove_all()
        shells.close()


def held_tasks() -> list[str]:
    return _guard.held_tasks() if _guard else []


def _current() -> Guard:
    if _guard is None or _guard.pid != os.getpid():
        raise Halted("A tool or a model was called outside its run's attempt or process.")
    return _guard


class _Functions:
    """Journals plain functions that have `@effect`."""

    def run(self, invocation: Invocation) -> Any:
        call = self._call(invocation)
        return running.run(call, lambda _: invocation()) if call else invocation()

    async def arun(self, invocation: Invocation) -> Any:
        call = self._call(invocation)
        return await (running.arun(call, lambda _: invocation()) if call else invocation())

    def _call(self, invocation: Invocation) -> Call | None:
        if (outer := current_call.get()) and invocation.declaration in outer.own_marks:
            return None
        guard, name = _current(), invocation.function.__name__
        args, facts, identity, digest = arguments.of_function(invocation)
        declaration = guard.declarations.of(name, invocation.declaration)
        call = Call(guard=guard, name=name, args=args, digest=digest, declaration=declaration)
        call.config, call.identity, call.facts = ensure_config(), identity, facts
        return call_keys.name(call)


@dataclass(frozen=True)
class _ModelCall:
    prompt: tokens.Prompt = field(default_factory=tokens.Prompt)
    task: str = ""
    # Its tool call is only the form of its answer, and nobody carries it out.
    is_structured: bool = False


class _Models(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._calls: dict[UUID, _ModelCall] = {}

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if _guard is None or _guard.pid != os.getpid():
            return
        task = (kwargs.get("metadata") or {}).get("langgraph_checkpoint_ns", "")
        if task and task in held_tasks():
            raise Halted("This task has caught the guard's pause, and may not go on.")
        outer = current_call.get()
        _guard.admit(inside_a_tool=outer is not None and not outer.container)
        _guard.meter.start_model_call()
        tools = (kwargs.get("invocation_params") or {}).get("tools")
        is_structured = "ls_structured_output_format" in (kwargs.get("options") or {})
        self._calls[run_id] = _ModelCall(tokens.Prompt(prompts, tools), task, is_structured)

    def on_chat_model_start(self, serialized: Any, messages: Any, **kwargs: Any) -> None:
        self.on_llm_start(serialized, [each for batch in messages for each in batch], **kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._calls.pop(run_id, _ModelCall())
        if _guard is None or _guard.pid != os.getpid():
            return
        _guard.meter.count_tokens(tokens.spent(call.prompt, response))
        for choice in (choice for choices in response.generations for choice in choices):
            reply = getattr(choice, "message", None)
            if isinstance(reply, AIMessage) and not call.is_structured:
                handover.after_reply(_guard, call.task, reply, call.prompt.tools)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        """A stream that the agent drops halfway has been paid for."""
        response = kwargs.get("response") or LLMResult(generations=[])
        if any(choice.text for choices in response.generations for choice in choices):
            # This may be a generator's finalizer. The meter keeps its verdict for the next step.
            with suppress(Halted):
                self.on_llm_end(response, run_id=run_id)
        self._calls.pop(run_id, None)


@functools.cache
def _install() -> None:
    def noted_loop(loop: Any, *args: Any, **options: Any) -> None:
        make_loop(loop, *args, **options)
        if _guard and loop.is_nested:
            admit_subgraph(_guard, binding.task_namespace(loop.config))
            if loop.checkpointer is None:
                _guard.unresumable.append("|".join(loop.checkpoint_ns))

    def noted_push(loop: Any, caller: Any, *args: Any) -> Any:
        task = push(loop, caller, *args)
        if _guard and task:
            steps.add_subtask(_guard, loop, task, binding.task_namespace(caller.config))
        return task

    def noted_tick(loop: Any) -> bool:
        goes_on = tick(loop)
        if _guard and (goes_on or loop.status == "done"):
            steps.begin(_guard, loop)
        return goes_on

    def carrying_submit(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, call_keys.carried(function), *args, **kwargs)

    make_loop, submit = PregelLoop.__init__, ThreadPoolExecutor.submit
    push, tick = PregelLoop.accept_push, PregelLoop.tick
    PregelLoop.tick = noted_tick  # type: ignore[method-assign, assignment]
    PregelLoop.accept_push = noted_push  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = carrying_submit  # type: ignore[method-assign]
    PregelLoop.__init__ = noted_loop  # type: ignore[method-assign, assignment]
    tool_entry_points.install(_current)
    tool_nodes.install(_current)
    retries.install(lambda: _guard)
    approval_gate.install()
    shells.install()
    decorator.journal = _Functions()
    model_streams.install()
    # As the variable's default, it also counts in bare threads and under `callbacks=[]`.
    register_configure_hook(ContextVar("interlock_models", default=_Models()), inheritable=True)  # noqa: B039
