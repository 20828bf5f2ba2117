"""Puts the guard in front of each way into a LangChain tool.

LangGraph cannot add middleware to a compiled graph, and a callback cannot return a result, so the
tools' own methods are wrapped.

Most tools are entered through `BaseTool.run` or `arun`. A class may override those, or `invoke` and
`ainvoke`, and never reach them, so each such override is wrapped too.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, base
from langgraph.prebuilt import ToolNode

from interlock.protocol.wire import Begin
from interlock.runtime.langgraph.guard import arguments, call_keys, current, proposals, running
from interlock.runtime.langgraph.guard.calls import Call, current_call
from interlock.runtime.langgraph.guard.state import Guard
from interlock.runtime.langgraph.loading import declared, tools
from interlock.runtime.langgraph.patches.probe import Probe, one_node, proposing

_ENTRY_POINTS = ("invoke", "ainvoke", "run", "arun")
_GUARDED = "__interlock_guarded__"


def install() -> None:
    def guard_class(kind: type[BaseTool]) -> None:
        for name in _ENTRY_POINTS:
            # Along the bases, since a mixin that is no tool may bring the override.
            method = inspect.getattr_static(kind, name)
            if _needs_the_guard(name, method):
                setattr(kind, name, _guarded(name, method))

    def guard_subclass(kind: type[BaseTool], /, **options: Any) -> None:
        init_subclass(kind, **options)
        guard_class(kind)

    for kind in _with_subclasses(BaseTool):
        guard_class(kind)
    init_subclass = inspect.getattr_static(BaseTool, "__init_subclass__").__func__
    BaseTool.__init_subclass__ = classmethod(guard_subclass)  # type: ignore[assignment, method-assign]
    for tool in tools.known():
        for name in vars(tool).keys() & _ENTRY_POINTS:
            guarded = _guarded(name, _as_method(vars(tool)[name]))
            vars(tool)[name] = functools.partial(guarded, tool)


def _with_subclasses(kind: Any) -> Iterator[type[BaseTool]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *args, **options: function(*args, **options)


def _needs_the_guard(name: str, method: Any) -> bool:
    leads_to_run = "invoke" in name and method.__module__.startswith("langchain_core.")
    return not (leads_to_run or getattr(method, _GUARDED, False))


def _guarded(name: str, method: Any) -> Callable[..., Any]:
    # What its first argument is called, for callers that name it.
    first = "input" if "invoke" in name else "tool_input"
    is_base = getattr(method, "__qualname__", "").startswith("BaseTool.")

    def enter(tool: BaseTool, args: tuple[Any, ...], options: dict[str, Any]) -> tuple[Call, Any]:
        """The call, and its body as a function of a config."""
        given, *rest = args or [options.pop(first)]
        config = rest.pop(0) if rest and first == "input" else options.pop("config", None)
        is_proposal = first == "input" and base._is_tool_call(given)
        call_id = given["id"] if is_proposal else options.get("tool_call_id")
        tool_input = given["args"] if is_proposal else given
        call = _call(current.required_guard(), tool, tool_input, call_id, config)

        def body(own_config: RunnableConfig) -> Any:
            approved = given | {"args": call.tool_input} if is_proposal else call.tool_input
            takes_config = is_base or config is not None
            more = {"config": own_config} if takes_config else {}
            return method(tool, approved, *rest, **options, **more)

        call.has_own_entry = not is_base
        return call, body

    def blocking(tool: BaseTool, *args: Any, **options: Any) -> Any:
        call, body = enter(tool, args, options)
        if outer := _handing_on(call):
            with outer.handed_on():
                return body(call.config)
        return running.run(call_keys.name(call), body)

    async def awaited(tool: BaseTool, *args: Any, **options: Any) -> Any:
        call, body = enter(tool, args, options)
        if outer := _handing_on(call):
            with outer.handed_on():
                return await body(call.config)
        return await running.arun(call_keys.name(call), body)

    wrapper = functools.wraps(method)(awaited if name.startswith("a") else blocking)
    setattr(wrapper, _GUARDED, True)
    return wrapper


def _call(guard: Guard, tool: BaseTool, tool_input: Any, call_id: str | None, config: Any) -> Call:
    args = arguments.of_tool(tool, tool_input)
    return Call(
        guard=guard,
        name=tool.name,
        args=args,
        digest=arguments.digest(tool.name, tool, args),
        declaration=guard.declarations.of_tool(tool),
        tool=tool,
        tool_input=tool_input,
        call_id=call_id,
        own_marks=declared.marks(tool),
        config=ensure_config(config),
    )


def _handing_on(call: Call) -> Call | None:
    """The running call, if this is its override passing the same call to the next entry point."""
    outer = current_call.get()
    if outer and outer.has_own_entry and outer.tool is call.tool and outer.digest == call.digest:
        return outer
    return None


async def problem() -> str:
    ran: list[str] = []

    async def awaited() -> None:
        ran.append("awaited")

    class Overriding(BaseTool):
        def _run(self) -> None:
            ran.append("overriding")

        async def ainvoke(self, *_: Any, **__: Any) -> ToolMessage:
            self._run()
            return ToolMessage("Done", tool_call_id=self.name)

    found = [
        StructuredTool.from_function(lambda: ran.append("blocking"), None, "probe_1", "Blocks."),
        StructuredTool.from_function(None, awaited, "probe_2", "Is awaited."),
        Overriding(name="probe_3", description="Has an entry point of its own."),
    ]
    probe, state = Probe(), proposing(*(tool.name for tool in found))
    keys = {proposals.call_key("", state["messages"], 0, tool.name) for tool in found}
    await probe.run(one_node(ToolNode(found)).compile(), state)
    if ran:
        return "a refused tool ran"
    if {call.call_key for call in probe.asked(Begin)} != keys:
        return "a call could not be tied to the message that proposed it"
    return ""
