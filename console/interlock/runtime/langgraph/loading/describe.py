"""What a worker publishes about one agent, and the problems that it can see in it."""

import asyncio
import dataclasses

from langgraph.store.memory import InMemoryStore

from interlock.conf.project import Project
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.errors import SetupError
from interlock.runtime.langgraph.loading import (
    child_process,
    contract,
    factories,
    graph_schemas,
    importing,
    tools,
)
from interlock.runtime.langgraph.loading.declared import Declarations
from interlock.runtime.langgraph.loading.factories import Factory, Graph, Source

# Enough for a factory to start its MCP servers.
_FACTORY_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class Description:
    info: AgentInfo
    # The argument names of each tool that there was in memory.
    arguments: dict[str, set[str]] = dataclasses.field(default_factory=dict)
    warning: str = ""


def describe(project: Project, bare: AgentInfo, source: Source) -> Description:
    if not isinstance(source, Factory):
        return _of_graph(bare, source)

    async def look() -> Description:
        try:
            async with factories.for_a_look(source, bare.name, InMemoryStore()) as graph:
                return _of_graph(bare, graph)
        except (Exception, SystemExit) as error:
            problem = importing.explain(error, project)
            # A factory that takes arguments may work once it has those of a run.
            if source.parameters and not isinstance(error, ImportError | SetupError):
                return _unseen(bare, problem)
            return Description(dataclasses.replace(bare, error=problem))

    # Not `asyncio.run`, which would wait for what the factory has left running.
    found = child_process.run(
        lambda: asyncio.new_event_loop().run_until_complete(look()), _FACTORY_SECONDS
    )
    return found or _unseen(bare, f"It died, or took over {_FACTORY_SECONDS} s.")


def _unseen(bare: AgentInfo, problem: str) -> Description:
    return Description(
        bare,
        warning=f"The factory of {bare.name!r} failed outside a run, so its tools are not listed. "
        f"Each run calls it again. {problem}",
    )


def _of_graph(bare: AgentInfo, graph: Graph) -> Description:
    metadata = (graph.config or {}).get("metadata") or {}
    examples = metadata.get("interlock_examples")
    schemas = graph_schemas.of(graph)
    # A graph may keep messages in its state, and take something else as its input.
    input_keys = schemas.get("input", {}).get("properties") or graph.channels
    info = dataclasses.replace(
        bare,
        tools=contract.tool_table(graph),
        outline=contract.outline(graph),
        compensable=[
            name
            for name in tools.names()
            if (found := tools.declaration_named(name, graph, Declarations())) and found.compensate
        ],
        takes_messages="messages" in graph.channels and "messages" in input_keys,
        schemas=schemas,
        examples=[str(example) for example in examples] if isinstance(examples, list) else [],
        notice=str(metadata.get("interlock_notice") or ""),
    )
    arguments: dict[str, set[str]] = {name: set() for name in tools.names()}
    arguments |= tools.argument_names()
    warning = ""
    if isinstance(graph.store, InMemoryStore):
        warning = (
            f"{bare.name!r} brings an InMemoryStore, which would not outlive a pause. It gets the "
            "Postgres store instead, without the items that its code put in at import."
        )
    return Description(info, arguments, warning)
