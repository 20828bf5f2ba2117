"""What a graph shows of itself: its picture, and which tools its code gates."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel

from interlock.protocol import durations
from interlock.protocol.values import Json
from interlock.runtime.langgraph.loading import own_code, reach, tools
from interlock.runtime.langgraph.loading.declared import Declarations
from interlock.sdk.declarations import Declaration
from interlock.sdk.decorator import MARK


def outline(graph: Pregel[Any, Any, Any, Any]) -> Json:
    try:
        edges = graph.get_graph().edges
    except Exception:
        # Drawing runs the graph's writers on empty input, which some refuse. It still runs.
        edges = []
    return {
        "edges": [[edge.source, edge.target, edge.conditional] for edge in edges],
        "breakpoints": [*graph.interrupt_before_nodes, *graph.interrupt_after_nodes],
        "recursion_limit": (graph.config or {}).get("recursion_limit"),
        "functions": _function_table(graph),
        **_own_code(graph),
    }


def _own_code(graph: Pregel[Any, Any, Any, Any]) -> Json:
    """The nodes and the middleware that could carry out a call without the guard."""
    nodes: list[str] = []
    middleware: list[str] = []
    for each in _with_subagents(graph, set()):
        for name, node in each.nodes.items():
            if own_code.is_own_node(node) and not isinstance(node.bound, Pregel):
                nodes.append(name)
            if tool_node := own_code.tool_node(node):
                middleware += own_code.own_middleware(tool_node)
    return {"own_nodes": sorted(set(nodes)), "own_middleware": sorted(set(middleware))}


def tool_table(graph: Pregel[Any, Any, Any, Any]) -> list[Json]:
    """As the code declares them, whatever the policy says."""
    table = []
    for each in _with_subagents(graph, set()):
        gates = _gates(each)
        for name, tool in tools.of_graph(each).items():
            row = {
                "name": name,
                "description": tool.description,
                "schema": tools.schema_of(tool),
                "gate": gates.get(name),
                **_columns(Declarations().of_tool(tool)),
            }
            table += [] if row in table else [row]
    return table


def _function_table(graph: Pregel[Any, Any, Any, Any]) -> list[Json]:
    """The `@effect` functions that its nodes and tools name, apart from the tools themselves."""
    nodes: list[Any] = []
    bodies: list[Any] = []
    for each in _with_subagents(graph, set()):
        nodes += map(own_code.function_of, each.nodes.values())
        for tool in tools.of_graph(each).values():
            bodies += [getattr(tool, "func", None), getattr(tool, "coroutine", None)]
    rows = {
        function.__name__: {
            "name": function.__name__,
            "description": inspect.getdoc(function) or "",
            **_columns(vars(function)[MARK]),
        }
        for function in reach.functions_from([*nodes, *bodies])
        if MARK in vars(function) and function not in bodies
    }
    return [rows[name] for name in sorted(rows)]


def _columns(declared: Declaration) -> dict[str, Json]:
    return {
        "kind": declared.kind.value,
        "timeout": declared.timeout and durations.words(declared.timeout),
        "reconciles": declared.reconcile is not None,
        "compensates": declared.compensate is not None,
    }


def _with_subagents(graph: Any, seen: set[int]) -> Iterator[Pregel[Any, Any, Any, Any]]:
    if not isinstance(graph, Pregel) or id(graph) in seen:
        return
    seen.add(id(graph))
    yield graph
    inner = [sub for _, sub in graph.get_subgraphs()]
    inner += [thing for tool in tools.of_graph(graph).values() for thing in _named_in(tool)]
    for each in inner:
        yield from _with_subagents(each, seen)


def _named_in(tool: BaseTool) -> Iterator[Any]:
    """What a tool's body refers to, directly or through a table or an inner function."""
    bodies = [getattr(tool, "func", None), getattr(tool, "coroutine", None)]
    seen = set()
    while bodies:
        body = bodies.pop()
        if not inspect.isfunction(body) or body in seen:
            continue
        seen.add(body)
        with suppress(ValueError):
            names = inspect.getclosurevars(body)
            bodies += names.nonlocals.values()
            for thing in (*names.nonlocals.values(), *names.globals.values()):
                yield from thing.values() if type(thing) is dict else [thing]


def _gates(graph: Pregel[Any, Any, Any, Any]) -> dict[str, Json]:
    gates = {}
    for node in graph.nodes.values():
        method = own_code.function_of(node)
        if isinstance(middleware := getattr(method, "__self__", None), HumanInTheLoopMiddleware):
            for name, gate in middleware.interrupt_on.items():
                # A function writes one for each call, which cannot be shown here.
                description = gate.get("description")
                gates[name] = {
                    "allowed": gate["allowed_decisions"],
                    "conditional": "when" in gate,
                    "description": description if isinstance(description, str) else "",
                }
    return gates
