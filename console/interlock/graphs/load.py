"""Imports the graphs that a `langgraph.json` names."""

import hashlib
import os
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from interlock.graphs import contract, importing, tools
from interlock.graphs.declared import Declarations
from interlock.policy import model, reading
from interlock.project import GraphSpec, Project
from interlock.protocol.errors import SetupError
from interlock.protocol.wire import AgentInfo
from interlock.sdk import decorator

Graph: TypeAlias = Pregel[Any, Any, Any, Any]


@dataclass(frozen=True)
class Loaded:
    graphs: dict[str, Graph]
    infos: list[AgentInfo]
    declarations: Declarations
    warnings: list[str]


def load(project: Project) -> Loaded:
    """An agent that cannot be imported is listed with its error, and the others still load."""
    root = project.path.parent
    os.chdir(root)
    os.environ.update(project.env)
    sys.path[:0] = map(str, project.import_paths)
    graphs: dict[str, Graph] = {}
    errors: dict[str, str] = {}
    for spec in project.graphs:
        try:
            graphs[spec.name] = _graph(root, spec.target)
        except (Exception, SystemExit) as error:
            errors[spec.name] = importing.explain(error)
    declarations = _declarations(project)
    tools.remember_all()
    infos = [
        _info(spec, graphs[spec.name], _revision(root, spec.target), declarations)
        if spec.name in graphs
        else AgentInfo(name=spec.name, description=spec.description, error=errors[spec.name])
        for spec in project.graphs
    ]
    return Loaded(graphs, infos, declarations, _warnings(project))


def _declarations(project: Project) -> Declarations:
    handlers: dict[str, Any] = {}
    for pattern, settings in project.policy.tools.items():
        for key in settings.keys() & {"reconcile", "compensate"}:
            try:
                handlers[settings[key]] = importing.find(project.path.parent, settings[key])
                decorator.check_handler(key, handlers[settings[key]])
            except (Exception, SystemExit) as error:
                place = f"{project.path.with_name('interlock.toml')}: tools.{pattern}.{key}"
                raise SetupError(f"{place}: {importing.explain(error)}") from None
    return Declarations(project.policy, handlers)


def _names() -> list[str]:
    return sorted({tool.name for tool in tools.imported()} | set(decorator.functions))


def _warnings(project: Project) -> list[str]:
    policy, agents = project.policy, [spec.name for spec in project.graphs]
    tables = (("tool", policy.tools, _names()), ("agent", policy.agent_budgets, agents))
    return [
        f"interlock.toml: [{what}s.{pattern}] matches no {what}, so it has no effect. "
        + reading.suggestion(pattern, names)
        for what, patterns, names in tables
        for pattern in model.unmatched(patterns, names)
    ] + _idle_masks(policy)


def _idle_masks(policy: model.Policy) -> list[str]:
    """A misspelt name would show the very value that it was meant to hide."""
    found = []
    for pattern, paths in policy.masks.items():
        matching = [tool for tool in tools.imported() if fnmatchcase(tool.name, pattern)]
        known = sorted(
            {n for t in matching for n in (tools.schema_of(t) or {}).get("properties", ())}
        )
        found += [
            f"interlock.toml: [tools.{pattern}] masks {path!r}, which is not an argument. "
            + reading.suggestion(path, known)
            for path in paths
            if known and path.partition(".")[0] not in known
        ]
    return found


def _graph(root: Path, target: str) -> Graph:
    found = importing.find(root, target)
    if isinstance(found, StateGraph):
        found = found.compile()
    if not isinstance(found, Pregel):
        raise SetupError(f"{target} is a {type(found).__name__}. Name a LangGraph graph.")
    return found


def _revision(root: Path, target: str) -> str:
    """A digest of the project's imported source, and of the graph's own module."""
    files = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    paths = {Path(file) for file in files if isinstance(file, str) and "site-packages" not in file}
    own = {path for path in paths if path.is_relative_to(root)}
    own.add(Path(importing.module(root, target.rpartition(":")[0]).__file__ or ""))
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in own if path.is_file())
    return hashlib.sha256(b"".join([target.encode(), *digests])).hexdigest()[:12]


def _info(spec: GraphSpec, graph: Graph, revision: str, declarations: Declarations) -> AgentInfo:
    metadata = (graph.config or {}).get("metadata") or {}
    examples = metadata.get("interlock_examples")
    return AgentInfo(
        name=spec.name,
        description=spec.description,
        revision=revision,
        tools=contract.tool_table(graph, declarations),
        outline=contract.outline(graph),
        masks=declarations.policy.masks,
        compensable=[
            name
            for name in _names()
            if (found := tools.declaration_named(name, graph, declarations)) and found.compensate
        ],
        budgets=declarations.policy.budgets_of(spec.name),
        takes_messages="messages" in graph.channels,
        examples=[str(example) for example in examples] if isinstance(examples, list) else [],
        notice=str(metadata.get("interlock_notice") or ""),
    )
