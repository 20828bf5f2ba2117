"""Gets a graph from what `langgraph.json` names: the graph itself, or a function that makes it."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from contextlib import asynccontextmanager as async_context
from dataclasses import dataclass
from typing import Any, TypeAlias

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from interlock.protocol.errors import SetupError
from interlock.runtime.langgraph import versions
from interlock.runtime.langgraph.loading import tools

Graph: TypeAlias = Pregel[Any, Any, Any, Any]


@dataclass(frozen=True)
class Factory:
    target: str
    function: Callable[..., Any]
    # Each parameter, and whether it takes the server's runtime or else the config.
    parameters: tuple[tuple[inspect.Parameter, bool], ...]


Source: TypeAlias = Graph | Factory


def source(target: str, found: object) -> Source:
    if not callable(found) or isinstance(found, Runnable):
        return _compiled(found, f"{target} is")
    parameters: list[tuple[inspect.Parameter, bool]] = []
    for each in inspect.signature(found).parameters.values():
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        # As text, since the name is often imported for type checking only.
        is_runtime = "Runtime" in str(each.annotation) or each.name == "runtime"
        is_config = "RunnableConfig" in str(each.annotation) or each.name == "config"
        if not (is_runtime or is_config) and each.default is not each.empty:
            continue
        if is_runtime in [kind for _, kind in parameters]:
            raise SetupError(
                f"{target} needs the argument {each.name!r}. A factory may take only a "
                "RunnableConfig, a ServerRuntime, or both."
            )
        if is_runtime and not versions.HAS_SERVER_RUNTIME:
            raise SetupError(f"{target} takes a ServerRuntime, which needs a newer langgraph-sdk.")
        parameters.append((each, is_runtime))
    return Factory(target, found, tuple(parameters))


def for_a_run(
    source: Source, config: RunnableConfig, context: Any, store: BaseStore
) -> AbstractAsyncContextManager[Graph]:
    runtime = versions.server_runtime(
        "_ExecutionRuntime", access_context="threads.create_run", store=store, context=context
    )
    return _opened(source, config, runtime)


def for_a_look(
    factory: Factory, agent: str, store: BaseStore
) -> AbstractAsyncContextManager[Graph]:
    config: RunnableConfig = {"configurable": {"graph_id": agent}, "metadata": {}}
    runtime = versions.server_runtime("_ReadRuntime", access_context="assistants.read", store=store)
    return _opened(factory, config, runtime)


@async_context
async def _opened(source: Source, config: RunnableConfig, runtime: Any) -> AsyncIterator[Graph]:
    if not isinstance(source, Factory):
        yield source
        return
    given = [(each, runtime if is_runtime else config) for each, is_runtime in source.parameters]
    args = [value for each, value in given if each.kind == each.POSITIONAL_ONLY]
    named = {each.name: value for each, value in given if each.kind != each.POSITIONAL_ONLY}
    async with AsyncExitStack() as stack:
        # In a thread, where blocking code may use the store or call `asyncio.run`.
        made = await asyncio.to_thread(source.function, *args, **named)
        if inspect.isawaitable(made):
            made = await made
        if isinstance(made, AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
        elif isinstance(made, AbstractContextManager):
            made = stack.enter_context(made)
        graph = _compiled(made, f"{source.target} made")
        tools.remember_made()
        yield graph


def _compiled(found: object, what: str) -> Graph:
    if isinstance(found, StateGraph):
        found = found.compile()
    if not isinstance(found, Pregel):
        raise SetupError(
            f"{what} a {type(found).__name__}. Name a LangGraph graph, or a function that "
            "returns one."
        )
    return found
