"""Runs the `preview` functions of the calls that are about to get a card."""

import asyncio
import copy
import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass

from langchain_core.tools import BaseTool
from pydantic import BaseModel

from interlock.protocol import masks, previews, values, wire
from interlock.protocol.endings import Paused
from interlock.protocol.interrupts import Question
from interlock.protocol.previews import Previewed
from interlock.runtime.langgraph.guard import arguments, current, results, running
from interlock.runtime.langgraph.guard.state import Guard, Halted, Meter
from interlock.runtime.langgraph.loading import tools
from interlock.runtime.langgraph.loading.declared import Declarations
from interlock.runtime.langgraph.loading.factories import Graph
from interlock.runtime.langgraph.patches import standard_output
from interlock.sdk import decorator
from interlock.sdk.declarations import EffectCall, Previewer


class _Closed(Guard):
    """Nobody has approved anything yet, so nothing starts."""

    def admit(self, *, inside_a_tool: bool) -> None:
        raise Halted("A preview function may not call a tool, an @effect function or a model.")


@dataclass(frozen=True)
class _Wanted:
    question: Question
    function: Previewer
    tool: BaseTool | None


async def with_previews(
    pause: Paused, graph: Graph, declarations: Declarations, meter: Meter
) -> Paused:
    """All that the pause needs must be stored already: the worker goes on without this process if
    a function holds it up."""
    asked = [*pause.questions, *(held.question for held in pause.held if held.question)]
    wanted = {q.key: found for q in asked if (found := _wanted(q, graph, declarations))}
    if not wanted:
        return pause
    without = _with(pause, dict.fromkeys(wanted, previews.NO_ANSWER))
    decided = meter.host.ask(wire.Previewing(without.questions, without.held))
    wanted = {key: each for key, each in wanted.items() if key not in decided}
    if not wanted:
        return pause
    for each in wanted.values():
        paths = masks.paths_of(declarations.policy.masks, each.question.tool)
        standard_output.withhold(each.question.args, paths)
    with current.guarding(_Closed(meter, declarations, {})):
        tasks = {key: asyncio.create_task(_preview(each)) for key, each in wanted.items()}
        done, late = await asyncio.wait(tasks.values(), timeout=previews.SECONDS)
    # What does not stop for this is killed with the executor, before the card opens.
    for task in late:
        task.cancel()
    said = {key: t.result() if t in done else previews.TOO_SLOW for key, t in tasks.items()}
    return _with(pause, said)


def _wanted(question: Question, graph: Graph, declarations: Declarations) -> _Wanted | None:
    """None also if several tools have the call's name, and differ in their previews."""
    # Only a question about a known tool or function has a kind.
    if not question.effect_kind:
        return None
    name = question.tool
    named = tools.named(name, None if question.namespace else graph)
    declared = [declarations.of_tool(tool) for tool in named] or [
        declarations.of(name, each) for each in decorator.functions.get(name, [])
    ]
    function = declared[0].preview if declared else None
    if function is None or any(each.preview != function for each in declared):
        return None
    return _Wanted(question, function, named[0] if named else None)


async def _preview(wanted: _Wanted) -> Previewed | None:
    try:
        returned = await running.handle(wanted.function, _call(wanted))
        found = Previewed(values.plain(returned))
    except Halted as refusal:
        found = Previewed(problem=str(refusal))
    except BaseException as error:
        found = Previewed(problem=results.describe_invalid(error))
    size = len(json.dumps(found.value, ensure_ascii=False)) + len(found.problem)
    if size > previews.MOST_CHARACTERS:
        most = previews.MOST_CHARACTERS
        return Previewed(problem=f"Its answer has {size:,} characters, and the limit is {most:,}.")
    return None if found == Previewed() else found


def _call(wanted: _Wanted) -> EffectCall:
    """It raises for arguments that the tool's schema refuses, which the function could trust."""
    # A copy, or the function could change what the card shows.
    args = copy.deepcopy(wanted.question.args)
    schema = wanted.tool.tool_call_schema if wanted.tool else None
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        schema.model_validate(args)
    received = arguments.as_received(wanted.tool, args)
    return EffectCall(name=wanted.question.tool, args=received, idempotency_key="")


def _with(pause: Paused, found: Mapping[str, Previewed | None]) -> Paused:
    def previewed(question: Question) -> Question:
        return dataclasses.replace(question, preview=found.get(question.key))

    held = [
        dataclasses.replace(each, question=previewed(each.question)) if each.question else each
        for each in pause.held
    ]
    return Paused([previewed(question) for question in pause.questions], held)
