"""Puts the guard in front of every tool, effect and model, in the executor and nowhere else.

LangGraph cannot add middleware to a compiled graph, and a callback cannot return a result, so
`BaseTool.run` and `BaseTool.arun` are wrapped.
"""

import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, base
from langchain_core.tracers.context import register_configure_hook
from langgraph.pregel._loop import PregelLoop

from interlock.graphs import arguments, binding, declared, naming, running, streaming, tokens
from interlock.graphs.calls import Call, admit_subgraph, current_call
from interlock.graphs.guard import Guard, Halted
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


def held_tasks() -> list[str]:
    return _guard.held_tasks() if _guard else []


def _current() -> Guard:
    if _guard is None or _guard.pid != os.getpid():
        raise Halted("A tool or a model was called outside its run's attempt or process.")
    return _guard


def _tool_call(tool: BaseTool, tool_input: Any, options: dict[str, Any]) -> Call:
    guard, args = _current(), arguments.of_tool(tool, tool_input)
    call = Call(
        guard=guard,
        name=tool.name,
        args=args,
        digest=arguments.digest(tool.name, tool, args),
        declaration=guard.declarations.of_tool(tool),
        tool=tool,
        tool_input=tool_input,
        call_id=options.get("tool_call_id"),
        own_marks=declared.marks(tool),
        config=ensure_config(options.get("config")),
    )
    return naming.name(call)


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
        return naming.name(call)


class _Models(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._prompts: dict[UUID, tokens.Prompt] = {}

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if _guard is None or _guard.pid != os.getpid():
            return
        if (kwargs.get("metadata") or {}).get("langgraph_checkpoint_ns") in held_tasks():
            raise Halted("This task has caught the guard's pause, and may not go on.")
        outer = current_call.get()
        _guard.admit(inside_a_tool=outer is not None and not outer.container)
        _guard.meter.start_model_call()
        tools = (kwargs.get("invocation_params") or {}).get("tools")
        self._prompts[run_id] = tokens.Prompt(prompts, tools)

    def on_chat_model_start(self, serialized: Any, messages: Any, **kwargs: Any) -> None:
        self.on_llm_start(serialized, [each for batch in messages for each in batch], **kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        prompt = self._prompts.pop(run_id, tokens.Prompt())
        if _guard is not None and _guard.pid == os.getpid():
            _guard.meter.count_tokens(tokens.spent(prompt, response))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        """A stream that the agent drops halfway has been paid for."""
        response = kwargs.get("response") or LLMResult(generations=[])
        if any(choice.text for choices in response.generations for choice in choices):
            # This may be a generator's finalizer. The meter keeps its verdict for the next step.
            with suppress(Halted):
                self.on_llm_end(response, run_id=run_id)
        self._prompts.pop(run_id, None)


@functools.cache
def _install() -> None:
    run: Any = BaseTool.run
    arun: Any = BaseTool.arun
    handle_error = base._handle_tool_error

    @functools.wraps(run)
    def guarded_run(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        call = _tool_call(tool, tool_input, options)
        return running.run(
            call, lambda config: run(tool, call.tool_input, *args, **options | {"config": config})
        )

    @functools.wraps(arun)
    async def guarded_arun(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        call = _tool_call(tool, tool_input, options)
        return await running.arun(
            call, lambda config: arun(tool, call.tool_input, *args, **options | {"config": config})
        )

    @functools.wraps(handle_error)
    def seen_handle_error(error: Any, **options: Any) -> Any:
        """`handle_tool_error` turns an exception into a result before the wrapper can see it."""
        if call := current_call.get():
            call.hidden_error = call.hidden_error or error
        return handle_error(error, **options)

    def noted_loop(loop: Any, *args: Any, **options: Any) -> None:
        make_loop(loop, *args, **options)
        if _guard and loop.is_nested:
            admit_subgraph(_guard, binding.task_namespace(loop.config))
            if loop.checkpointer is None:
                _guard.unresumable.append("|".join(loop.checkpoint_ns))

    def noted_push(loop: Any, caller: Any, *args: Any) -> Any:
        task = push(loop, caller, *args)
        if _guard and task:
            namespace = binding.task_namespace
            _guard.note_task(namespace(task.config), caller=namespace(caller.config))
        return task

    def carrying_submit(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, naming.carried(function), *args, **kwargs)

    make_loop, submit = PregelLoop.__init__, ThreadPoolExecutor.submit
    push = PregelLoop.accept_push
    PregelLoop.accept_push = noted_push  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = carrying_submit  # type: ignore[method-assign]
    PregelLoop.__init__ = noted_loop  # type: ignore[method-assign, assignment]
    BaseTool.run = guarded_run  # type: ignore[method-assign, assignment]
    BaseTool.arun = guarded_arun  # type: ignore[method-assign, assignment]
    base._handle_tool_error = seen_handle_error  # type: ignore[assignment]
    decorator.journal = _Functions()
    streaming.install()
    # As the variable's default, it also counts in bare threads and under `callbacks=[]`.
    register_configure_hook(ContextVar("interlock_models", default=_Models()), inheritable=True)  # noqa: B039
