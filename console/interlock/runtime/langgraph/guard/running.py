"""Carries a call's steps out, for blocking code and for awaited code."""

import asyncio
import contextvars
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig

from interlock.protocol import masks
from interlock.protocol.verdicts import Reconcile
from interlock.runtime.langgraph.guard.calls import Call, RunBody, Sleep
from interlock.runtime.langgraph.patches import standard_output
from interlock.sdk.declarations import EffectCall


def run(call: Call, body: Callable[[RunnableConfig], Any]) -> Any:
    with _in_flight(call):
        for step in call.steps():
            match step:
                case RunBody():
                    with call.journalled() as config:
                        call.result = body(config)
                case Sleep(seconds):
                    time.sleep(seconds)
                case Reconcile(past):
                    # In a thread of its own, since this one may already be running a loop.
                    with call.reconciling(past), ThreadPoolExecutor(1) as thread:
                        asking = handle(call.declaration.reconcile, call.about(past))
                        context = contextvars.copy_context()
                        call.result = thread.submit(context.run, asyncio.run, asking).result()
    return call.result


async def arun(call: Call, body: Callable[[RunnableConfig], Awaitable[Any]]) -> Any:
    task = asyncio.create_task(_arun(call, body))
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        call.guard.abandon(task)
        raise
    return task.result()


async def _arun(call: Call, body: Callable[[RunnableConfig], Awaitable[Any]]) -> Any:
    # Asking the worker blocks the loop for a moment, so no task is cancelled half way through it.
    with _in_flight(call):
        for step in call.steps():
            match step:
                case RunBody():
                    with call.journalled() as config:
                        call.result = await body(config)
                case Sleep(seconds):
                    await asyncio.sleep(seconds)
                case Reconcile(past):
                    with call.reconciling(past):
                        call.result = await handle(call.declaration.reconcile, call.about(past))
    return call.result


async def handle(function: Any, about: EffectCall) -> Any:
    """Calls a `reconcile` or `compensate` function, which may block or be a coroutine."""
    outcome = await asyncio.to_thread(function, about)
    return await outcome if inspect.isawaitable(outcome) else outcome


@contextmanager
def _in_flight(call: Call) -> Iterator[None]:
    standard_output.withhold(
        call.args, masks.paths_of(call.guard.declarations.policy.masks, call.name)
    )
    call.guard.enter(inside_a_tool=call.outer is not None and not call.outer.container)
    try:
        yield
    finally:
        call.guard.leave()
        if not call.succeeded:
            call.guard.free_number(call.scope, call.key)
