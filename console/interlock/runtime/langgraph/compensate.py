"""Runs an effect's `compensate` function, as a guarded call of its own."""

from langchain_core.tools import ToolException
from langgraph.errors import GraphInterrupt

from interlock.policy.rules import COMPENSATE
from interlock.protocol import values
from interlock.protocol.endings import Ending, Failed, Paused, Succeeded
from interlock.protocol.past_calls import Past
from interlock.protocol.states import EffectKind
from interlock.runtime.langgraph.guard import arguments, current, results, running
from interlock.runtime.langgraph.guard.calls import Call
from interlock.runtime.langgraph.guard.state import Guard
from interlock.runtime.langgraph.loading import tools
from interlock.runtime.langgraph.loading.factories import Graph
from interlock.sdk.declarations import Declaration, EffectCall


async def compensate(graph: Graph, guard: Guard, past: Past) -> Ending:
    original = tools.declaration_named(past.tool, graph, guard.declarations)
    if original is None or original.compensate is None:
        return Failed(f"{past.tool} no longer declares one compensate function.")
    tool = tools.only_named(past.tool, graph)
    about = EffectCall(
        name=past.tool,
        args=arguments.as_received(tool, past.args),
        idempotency_key=past.effect_id,
        result=results.content_of(past.result) if past.result else None,
    )
    # One key for every try at undoing this effect, in whichever run.
    key = f"compensate:{past.effect_id}"
    call = Call(
        guard=guard,
        name=COMPENSATE + past.tool,
        args=past.args,
        facts=arguments.facts(tool, past.args),
        key=key,
        digest=key,
        declaration=Declaration(kind=EffectKind.IRREVERSIBLE, timeout=original.timeout),
    )
    with current.guarding(guard):
        try:
            result = await running.arun(call, lambda _: running.handle(original.compensate, about))
        except GraphInterrupt:
            if not guard.held:
                raise
            return Paused([], list(guard.held))
        except ToolException as refusal:
            return Failed(str(refusal))
        finally:
            await guard.close()
    return Succeeded(values.plain(result))
