"""Names a tool call, so that its review, its effect and its healing all mean the same one."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.types import Interrupt

from interlock.protocol import interrupts, schemas, values
from interlock.protocol.interrupts import Question, Shape
from interlock.protocol.states import ReviewKind
from interlock.runtime.langgraph import histories, versions
from interlock.runtime.langgraph.guard import arguments
from interlock.runtime.langgraph.guard.proposals import call_key
from interlock.runtime.langgraph.loading import tools
from interlock.runtime.langgraph.loading.declared import Declarations
from interlock.runtime.langgraph.loading.factories import Graph


class Unbindable(Exception):
    """A decision could hit the wrong call, so none is asked for."""


def messages_in(state: Any) -> list[Any]:
    """The list that LangChain's gates read, and by which calls are keyed."""
    found = state.get("messages") if isinstance(state, Mapping) else state
    return found if isinstance(found, list) else []


def task_namespace(config: RunnableConfig) -> str:
    return str((config.get("metadata") or {}).get("langgraph_checkpoint_ns", ""))


def running_call(config: RunnableConfig, call_id: str) -> tuple[str, int] | None:
    """The call's key and position. None unless it is one of its graph's latest AI message."""
    read = (config.get("configurable") or {}).get("__pregel_read")
    if read is None:
        return None
    channels = read.args[1]
    name = next((name for name in ("messages", "__root__") if name in channels), None)
    messages = messages_in(read(name)) if name else []
    index = histories.last_reply(messages)
    ids = [] if index is None else [call["id"] for call in messages[index].tool_calls]
    if index is None or ids.count(call_id) != 1:
        return None
    namespace = task_namespace(config).rpartition("|")[0]
    return call_key(namespace, messages, index, call_id), ids.index(call_id)


def questions(
    graph: Graph, declarations: Declarations, raised: Interrupt, namespace: str, state: Any
) -> list[Question]:
    """`namespace` and `state` are those of the innermost graph that raised the interrupt."""
    value = values.plain(raised.value)
    found = interrupts.read(raised.id, value, values.plain(versions.response_schema(raised)))
    found = [dataclasses.replace(question, namespace=namespace) for question in found]
    if found[0].kind != ReviewKind.TOOL_CALL:
        return found

    messages = messages_in(state)
    if not messages and found[0].shape == Shape.AGENT_INBOX:
        messages = next(iter(histories.histories_in(state).values()), [])
    index = histories.last_reply(messages)
    calls = [] if index is None else messages[index].tool_calls
    ids = [call["id"] for call in calls]
    if not all(ids) or len(set(ids)) < len(ids):
        raise Unbindable(
            "The model sent tool calls with empty or repeated ids, so a decision could hit the "
            "wrong call. None was run. Use a model that gives each call its own id."
        )
    remaining = iter(calls)
    bound = []
    for question in found:
        if question.shape == Shape.PER_CALL:
            matches = (call for call in remaining if call["id"] == value.get("tool_call_id"))
        else:
            wanted = [question.tool, question.args]
            matches = (c for c in remaining if values.plain([c["name"], c["args"]]) == wanted)
        call = next(matches, None)
        key = call_key(namespace, messages, index, call["id"]) if call and index is not None else ""
        tool = tools.only_named(question.tool, None if namespace else graph)
        if tool and question.shape == Shape.AGENT_INBOX and not _takes(tool, question.args):
            # Its action is any name, which may be that of a tool by chance.
            tool = None
        if tool and question.shape != Shape.AGENT_INBOX:
            # `ToolNode` drops what the model has put in an injected argument.
            asked_for = arguments.of_tool(tool, question.args or {})
            question = dataclasses.replace(question, args=asked_for)
        # The interrupt's own schema is the surer, but only the tool's marks decimals.
        schema = tools.schema_of(tool) if tool and not namespace else None
        schema = schema or question.schema or (tool and tools.schema_of(tool))
        bound.append(
            dataclasses.replace(
                question,
                call_key=key,
                facts=arguments.facts(tool, question.args)
                if tool
                else schemas.coerced(question.schema, question.args),
                call_digest=arguments.digest(question.tool, tool, question.args),
                effect_kind=declarations.of_tool(tool).kind.value if tool else "",
                schema=schema or schemas.inferred(question.args or {}),
            )
        )
    return bound


def _takes(tool: BaseTool, args: Any) -> bool:
    schema = tools.schema_of(tool) or {}
    return set(schema.get("required", ())) <= set(args) <= set(schema.get("properties", ()))
