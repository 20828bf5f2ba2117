"""Tells the guard of each graph, step and task before it starts.

LangGraph's callbacks and streams report a task only when it is too late to hold it back.
"""

from typing import Any

from langgraph._internal._config import patch_configurable
from langgraph.config import get_config
from langgraph.func import task
from langgraph.pregel._loop import PregelLoop

from interlock.runtime.langgraph.guard import binding, current, steps
from interlock.runtime.langgraph.guard.calls import admit_subgraph, current_call
from interlock.runtime.langgraph.patches.probe import Probe, one_node


def install() -> None:
    make_loop, push, tick = PregelLoop.__init__, PregelLoop.accept_push, PregelLoop.tick

    def noted_loop(loop: Any, *args: Any, config: Any, **options: Any) -> None:
        guard, given = current.guard_if_any(), config["configurable"]
        if guard is None or "__pregel_task_id" not in given:
            make_loop(loop, *args, config=config, **options)
            return
        # In an older LangGraph, a subgraph's own metadata replaces that of its caller.
        caller = binding.task_namespace(config) or given.get("checkpoint_ns", "")
        # Here and not in the call's config, since a tool may give its subagent another one.
        if (call := current_call.get()) and call.goes_on and call.task == caller:
            config = patch_configurable(config, {"__pregel_resuming": True})
        make_loop(loop, *args, config=config, **options)
        namespace = "|".join(loop.checkpoint_ns)
        admit_subgraph(guard, caller)
        guard.tasks.add_subgraph(namespace, caller=caller)
        if loop.checkpointer is None:
            guard.unresumable.append(namespace)

    def noted_push(loop: Any, caller: Any, *args: Any) -> Any:
        pushed = push(loop, caller, *args)
        if pushed and (guard := current.guard_if_any()):
            steps.add_subtask(guard, loop, pushed, binding.task_namespace(caller.config))
        return pushed

    def noted_tick(loop: Any) -> bool:
        goes_on = tick(loop)
        if (goes_on or loop.status == "done") and (guard := current.guard_if_any()):
            steps.begin(guard, loop)
        return goes_on

    PregelLoop.__init__ = noted_loop  # type: ignore[method-assign, assignment]
    PregelLoop.accept_push = noted_push  # type: ignore[method-assign, assignment]
    PregelLoop.tick = noted_tick  # type: ignore[method-assign, assignment]


async def problem() -> str:
    probe, seen = Probe(), []

    def look() -> None:
        seen.append(probe.guard.tasks.get(binding.task_namespace(get_config())) is not None)

    def node(_: Any) -> None:
        look()
        task(look)().result()

    subgraph = one_node(node).compile(checkpointer=False)
    await probe.run(one_node(subgraph).compile(), {"messages": []})
    if seen != [True, True] or not probe.guard.unresumable:
        return "a node, a task or a subgraph started unseen"
    return ""
